"""The warm worker and its forks: deadlines, output and clean-up."""

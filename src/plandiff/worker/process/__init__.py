"""This package runs the warm worker and its forks, with their deadlines, output and clean-up."""

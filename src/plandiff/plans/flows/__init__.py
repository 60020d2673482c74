"""From a plan's steps to a flow of explicit calls."""

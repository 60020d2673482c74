"""This package shows results: on the terminal, as GitHub annotations and as report files."""

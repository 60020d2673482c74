"""From what was observed in a program to case files."""

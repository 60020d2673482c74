"""This package follows the change since the old side's commit: which of its lines ran, and when."""

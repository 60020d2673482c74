"""The main path, in `main.py`, and all that chooses, schedules and judges runs for it."""

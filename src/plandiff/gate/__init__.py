"""This package selects, schedules and judges runs. The main path is `Gate.check` in `main.py`."""

"""This package carries out one run on one side: it loads the user's code and drives it."""

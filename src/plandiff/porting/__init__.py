"""This package writes modern code for the user's app, for `plandiff port` and `migrate`."""

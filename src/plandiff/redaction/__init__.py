"""Keeping secrets, and this machine's paths, out of all that plandiff writes or prints."""

"""This package searches for the differences that a case's runs miss, for `plandiff probe`."""

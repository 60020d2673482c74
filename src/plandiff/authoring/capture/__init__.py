"""This package implements `plandiff capture`, which turns a real run of a program into cases."""

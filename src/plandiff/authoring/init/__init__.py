"""This package implements `plandiff init`: cases from plan files, or a starter case."""

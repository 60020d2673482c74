"""Whatever writes a case."""

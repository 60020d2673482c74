"""One tracer, for runs and for capture, and all else that watches what code does."""

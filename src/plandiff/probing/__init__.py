"""Looking for the differences that a case's own runs miss."""

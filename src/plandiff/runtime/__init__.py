"""Worker processes, and the host's end of the wire."""

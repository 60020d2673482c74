"""The model that both sides talk to: a loopback server, its replies, and recordings."""

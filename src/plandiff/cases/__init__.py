"""The case model, loading, discovery and project settings."""

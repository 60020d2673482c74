"""Writing modern code for the user's application."""

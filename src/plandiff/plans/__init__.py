"""Plan text: its steps, edits to them, and their translation into a flow."""

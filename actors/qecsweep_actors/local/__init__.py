"""Workers as plain processes."""

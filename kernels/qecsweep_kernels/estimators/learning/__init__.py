"""Error models that are learned from recorded detection events."""

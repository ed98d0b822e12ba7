"""Adapters for the decoders of other libraries, and for a user's own."""

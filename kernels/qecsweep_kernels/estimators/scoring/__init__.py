"""Joining a shot source and a decoder into counts."""

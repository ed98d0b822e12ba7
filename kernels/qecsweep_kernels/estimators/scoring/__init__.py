"""Joining a point's source and its decoder into counts."""

"""Matching from a table of all shortest paths, which is the fastest way for a small graph."""

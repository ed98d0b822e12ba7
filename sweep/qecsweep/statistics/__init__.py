"""Estimates and intervals from counts, and where more shots would improve them most."""

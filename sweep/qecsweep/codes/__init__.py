"""The circuits of codes, generated."""

"""Splitting: populations of failing fault sets, carried from strong noise down to a point's own."""

"""Matching by growing regions on the graph itself: for any size, and for weights that change by the shot."""

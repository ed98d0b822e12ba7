"""A point, which is a source of shots and a decoder, and the one builder of points."""

"""Circuits with leakage or loss, as layers of operations on words that hold a bit of each of 64 shots."""

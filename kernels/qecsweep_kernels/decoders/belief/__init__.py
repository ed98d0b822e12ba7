"""Belief propagation on the Tanner graph of an undecomposed error model."""

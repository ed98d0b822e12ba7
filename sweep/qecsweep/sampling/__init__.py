"""Sampling one circuit in this process, without Ray."""

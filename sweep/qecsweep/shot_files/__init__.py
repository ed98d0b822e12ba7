"""Shots to files and from them."""

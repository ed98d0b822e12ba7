"""Exact minimum-weight perfect matching on a GPU, and its complementary gaps."""

"""Circuit text and its parsed form."""

"""From a config to the points of a sweep."""

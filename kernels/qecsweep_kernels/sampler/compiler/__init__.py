"""Circuit to noise signatures, a filter and a core. Nothing here depends on a probability."""

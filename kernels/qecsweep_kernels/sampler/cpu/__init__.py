"""The Numba twin: the same tables and the same draws as on the GPU, on one core."""

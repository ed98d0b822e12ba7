"""The CUDA kernels, and the host code that launches them through CuPy."""

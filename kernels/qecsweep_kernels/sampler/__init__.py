"""From a circuit to its shots: the compiler, its tables, and the kernels of both devices."""

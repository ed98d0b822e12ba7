"""Sizes past which a circuit is refused at once, rather than left to exhaust time or memory."""

MAX_CHARACTERS = 32 << 20  # too few to pass the next limit without loops, which would take long to find out
MAX_UNROLLED_SIZE = 40_000_000  # instructions plus targets, with every loop written out
MAX_PASSES = 10**9  # of the one loop that makes a Clifford circuit longer than that
MAX_NESTING = 64
MAX_CONDITIONS = 4  # blocks within one another; each WHILE doubles what is written
MAX_QUBIT_INDEX = (1 << 24) - 1
MAX_QUBITS = 100_000  # distinct ones
MAX_DENSE_QUBITS = 20_000  # where a matrix grows with their square: a tableau, or a code's elimination
MAX_OBSERVABLES = 4096
MAX_HALF_TURNS = 10**6  # of an angle; a larger one has lost the digits that matter
MAX_CORE_OPERATIONS = 100_000  # rotations, and the measurements that they can influence

"""The engines for leakage and loss. They run layers of operations on words with a bit of each of 64 shots.

`timeline` writes the circuit out, and `history` adds the layers that draw which qubits are out. What that
does to the state is up to `css`, or else to `injection`. `cpu` and `gpu` run the layers.
"""

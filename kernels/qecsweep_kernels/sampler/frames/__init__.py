"""The engines for leakage, loss and relaxation: layers of operations on words, a bit for each of 64 shots.

`timeline` writes the circuit out, and `history` adds the layers that draw which qubits are out. What that
does to the state is up to `css`, or else to `injection`. `cpu` and `gpu` run the layers.
`mixtures` makes events of the noise that depends on the state. `looped` runs a loop without writing it out.
"""

"""Noise that depends on the state, and IF blocks, as rotations that the core runs on a few spare qubits."""

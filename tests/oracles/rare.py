"""Circuits whose error rates are known exactly."""

from math import comb

from oracles.dense import as_text, simulate

# Coherent errors, erasures and a lopsided Pauli channel on three qubits of a repetition code.
_MIXED = [
    ("R_PAULI", [0.02], ["X0"]),
    ("R_PAULI", [0.03], ["X1"]),
    *(("HERALDED_ERASE", [1], [qubit]) for qubit in (0, 2)),
    ("PAULI_CHANNEL_1", [1, 0, 1], [1]),
    *(("DEPOLARIZE1", [1], [qubit]) for qubit in range(3)),
    ("MPP", [1], ["Z0*Z1"]),
    ("MPP", [1], ["Z1*Z2"]),
    ("MPP", [], ["Z0"]),
]
_OUTPUTS = "DETECTOR rec[-2]\nDETECTOR rec[-3]\nOBSERVABLE_INCLUDE(0) rec[-1]\n"


def at_strength(circuit, p):
    keeps = ("R_PAULI",)
    return [
        (name, args if name in keeps else [p * a for a in args], targets) for name, args, targets in circuit
    ]


def scored_text(circuit):
    return as_text(circuit) + _OUTPUTS


def exact_rates(circuit, num_qubits):
    """The discard rate and the error rate of `scored_text`, or None if nothing is kept."""
    outcomes = simulate(circuit, num_qubits)[0]
    correct, errors = (sum(p for bits, p in outcomes.items() if bits[-3:] == end) for end in ("000", "001"))
    return (1 - correct - errors, errors / (errors + correct)) if errors + correct > 1e-9 else None


def mixed_text(p=None):
    return scored_text(at_strength(_MIXED, p or 0.125)).replace("0.125", "0.125" if p else "{p}")


def mixed_rates(p):
    return exact_rates(at_strength(_MIXED, p), 3)


def distillation_rates(p):
    """From the weights of the Hamming code's words: the odd ones are errors."""
    kept = (1 + 15 * (1 - 2 * p) ** 8) / 16
    words = {w: (comb(15, w) + 15 * (-1) ** ((w + 1) // 2) * comb(7, w // 2)) // 16 for w in range(16)}
    errors = sum(count * p**w * (1 - p) ** (15 - w) for w, count in words.items() if w % 2)
    return 1 - kept, errors / kept

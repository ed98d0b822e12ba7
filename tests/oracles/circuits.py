"""Generated circuits of a chosen width."""

import random

import numpy as np
from scipy.linalg import expm

from oracles.dense import PAULIS


def layers(width, depth, seed=0):
    """Per layer, each qubit's (axis, half-turns), and the pairs that then get a CZ."""
    rng = random.Random(seed)
    result = []
    for layer in range(depth):
        order = rng.sample(range(width), width)
        turns = [("XY"[layer % 2], round(rng.uniform(0.1, 0.4), 3)) for _ in range(width)]
        result.append((turns, list(zip(order[::2], order[1::2], strict=False))))
    return result


def layered_text(width, depth, noise=""):
    lines = []
    for turns, pairs in layers(width, depth):
        lines += [f"R_{axis}({angle}) {qubit}" for qubit, (axis, angle) in enumerate(turns)]
        lines += [f"CZ {a} {b}" for a, b in pairs]
        lines += [f"{noise} {' '.join(map(str, range(width)))}"] * bool(noise)
    return "\n".join(lines) + "\n"


def layered_state(width, depth):
    """The state of `layered_text`, with an axis per qubit."""
    state = np.zeros((2,) * width, complex)
    state[(0,) * width] = 1
    for turns, pairs in layers(width, depth):
        for qubit, (axis, angle) in enumerate(turns):
            state = applied(expm(-0.5j * np.pi * angle * PAULIS[axis]), state, qubit)
        for pair in pairs:
            state[tuple(1 if qubit in pair else slice(None) for qubit in range(width))] *= -1
    return state


def applied(matrix, state, qubit):
    return np.moveaxis(np.tensordot(matrix, state, (1, qubit)), 0, qubit)


def times(factors, state):
    """The state times a product of Paulis, such as ["X0", "Z2"]."""
    for factor in factors:
        state = applied(PAULIS[factor[0]], state, int(factor[1:]))
    return state


def measure_all(width, num_detectors=0):
    """The last records are detectors, and each record is an observable."""
    lines = [f"M {' '.join(map(str, range(width)))}"]
    lines += [f"DETECTOR rec[-{back}]" for back in range(1, num_detectors + 1)]
    lines += [f"OBSERVABLE_INCLUDE({qubit}) rec[{qubit - width}]" for qubit in range(width)]
    return "\n".join(lines) + "\n"

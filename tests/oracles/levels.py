"""Density matrices with four levels a qubit: 0, 1, leaked and lost. It shares no code with the product.

Circuits are lists of (name, args, targets), as in dense.py. An outcome is "records|heralds".
"""

from collections import defaultdict
from functools import reduce
from itertools import product

import numpy as np
import stim

from oracles.dense import PAULIS, misread, relaxation_kraus

LEAKED, LOST = 2, 3
DEFAULTS = {
    "leaked_partner": [0.25, 0.25, 0.25],
    "lost_partner": [0, 0, 0],
    "spread": 0,
    "seepage": 0,
    "leaked_return": 0.5,
    "leaked_readout": 0.5,
    "lost_readout": 0.5,
    "reset_restores": 1,
    "reset_reloads": 1,
    "leakage_herald": 0,
    "loss_herald": 1,
    "false_herald": 0,
}
LEVELS = np.eye(4)
EIGENSTATES = {"Z": [[1, 0], [0, 1]], "X": [[1, 1], [1, -1]], "Y": [[1, 1j], [1, -1j]]}


def jump(to, start):
    return np.outer(LEVELS[to], LEVELS[start])


WORKING, OUT = jump(0, 0) + jump(1, 1), jump(LEAKED, LEAKED) + jump(LOST, LOST)


def widened(matrix):
    """It acts where all of its qubits are working, and does nothing elsewhere."""
    size = len(matrix).bit_length() - 1
    inside = reduce(np.kron, [LEVELS[:, :2]] * size)
    return inside @ matrix @ inside.T + np.eye(4**size) - inside @ inside.T


def simulate(circuit, num_qubits, rules):
    rules = DEFAULTS | rules
    start = np.zeros((4,) * 2 * num_qubits, complex)
    start[(0,) * 2 * num_qubits] = 1
    branches = {("", ""): start}
    for name, args, targets in circuit:
        if name == "READOUT_NOISE":
            branches = misread(branches, args, targets)
            continue
        for qubits in [[qubit] for qubit in range(num_qubits)] if name == "TICK" else [targets]:
            following = defaultdict(complex)
            is_feedback = str(qubits[0]).startswith("rec")
            channels = {} if is_feedback else _channels(_kraus(name, args, qubits, rules))
            for (records, heralds), rho in branches.items():
                if is_feedback:
                    pauli = PAULIS[name[1] if records[int(qubits[0][4:-1])] == "1" else "I"]
                    channels = _channels([("", "", 1, widened(pauli))])
                for (bit, herald), channel in channels.items():
                    sites = [int(str(qubit).lstrip("!")) for qubit in qubits[is_feedback:]]
                    following[records + bit, heralds + herald] += _applied(channel, rho, sites)
            branches = {key: rho for key, rho in following.items() if np.abs(rho).max() > 1e-15}
    size = 4**num_qubits
    return {"|".join(key): np.trace(rho.reshape(size, size)).real for key, rho in branches.items()}


def _channels(terms):
    channels = defaultdict(complex)
    for bit, herald, weight, matrix in terms:
        channels[bit, herald] += weight * np.kron(matrix, matrix.conj())
    return channels


def _applied(channel, rho, qubits):
    axes = [*qubits, *(qubit + rho.ndim // 2 for qubit in qubits)]
    inner = list(range(len(axes)))
    result = np.tensordot(channel.reshape((4,) * 2 * len(axes)), rho, ([len(axes) + i for i in inner], axes))
    return np.moveaxis(result, inner, axes)


def _kraus(name, args, targets, rules):
    """(record, herald, weight, operator) for each way that the instruction can go."""
    chance = {"RL": 1, "TICK": rules["seepage"]}.get(name, args[0] if args else 0)
    if name in ("AMPLITUDE_DAMPING", "THERMAL_RELAXATION"):
        terms = [(1, OUT), *((weight, np.pad(k, (0, 2))) for weight, k in relaxation_kraus(name, args))]
    elif name == "LEAKAGE" and len(args) == 2:
        terms = [(1, np.diag(np.sqrt([1 - args[0], 1 - args[1], 1, 1])))]
        terms += [(args[start], jump(LEAKED, start)) for start in (0, 1)]
    elif name in ("LEAKAGE", "LOSS"):
        to = LEAKED if name == "LEAKAGE" else LOST
        terms = [(1 - chance, LEVELS), *((chance, jump(max(to, start), start)) for start in range(4))]
    elif name in ("RELAX", "RL", "TICK"):
        terms = [(1 - chance, LEVELS), (chance, LEVELS - jump(LEAKED, LEAKED))]
        terms += [(chance * abs(1 - to - rules["leaked_return"]), jump(to, LEAKED)) for to in (0, 1)]
    elif name.startswith("HERALD_"):
        seen = jump(*[LOST if "LOSS" in name else LEAKED] * 2)
        return [("1", "0", 1 - chance, seen), ("0", "0", chance, seen), ("0", "0", 1, LEVELS - seen)]
    elif name.startswith(("M", "R")):
        return list(_collapses(name, chance, str(targets[0]).startswith("!"), rules))
    elif args:
        words = list(product("IXYZ", repeat=len(targets)))
        weights = args if len(args) > 1 else [chance / (len(words) - 1)] * (len(words) - 1)
        paulis = (reduce(np.kron, [widened(PAULIS[letter]) for letter in word]) for word in words)
        terms = list(zip([1 - sum(weights), *weights], paulis, strict=True))
    else:
        terms = list(_gate(name, rules))
    return [("", "", weight, matrix) for weight, matrix in terms]


def _gate(name, rules):
    if name in ("T", "CS"):
        matrix = np.diag([1, 1j**0.5] if name == "T" else [1, 1, 1, 1j])
    else:
        left, _, right = np.linalg.svd(
            stim.gate_data(name).tableau.to_unitary_matrix(endian="big") + 0j * np.ones(1)
        )
        matrix = left @ right  # unitary in double precision
    if len(matrix) == 2:
        yield 1, widened(matrix)
        return
    yield 1, widened(matrix) @ np.kron(WORKING, WORKING) + np.kron(OUT, OUT)
    for level, paulis, spread in (
        (LEAKED, rules["leaked_partner"], rules["spread"]),
        (LOST, rules["lost_partner"], 0),
    ):
        fates = [(1 - spread, WORKING), (spread, jump(LEAKED, 0)), (spread, jump(LEAKED, 1))]
        for (weight, letter), (chance, fate) in product(
            zip([1 - sum(paulis), *paulis], "IXYZ", strict=True), fates
        ):
            partner = fate @ widened(PAULIS[letter])
            yield weight * chance, np.kron(jump(level, level), partner)
            yield weight * chance, np.kron(partner, jump(level, level))


def _collapses(name, flip, inverted, rules):
    basis = name[-1] if name[-1] in "XY" else "Z"
    states = [np.append(state, [0, 0]) / np.linalg.norm(state) for state in EIGENSTATES[basis]]
    for state, one, herald, returns in (
        *((states[bit], bit, rules["false_herald"], 1) for bit in (0, 1)),
        (LEVELS[LEAKED], rules["leaked_readout"], rules["leakage_herald"], rules["reset_restores"]),
        (LEVELS[LOST], rules["lost_readout"], rules["loss_herald"], rules["reset_reloads"]),
    ):
        returns *= "R" in name
        one = one * (1 - flip) + (1 - one) * flip
        readings = [
            (str(bit ^ inverted), str(fires), (one if bit else 1 - one) * (herald if fires else 1 - herald))
            for bit, fires in product((0, 1), repeat=2)
        ]
        for chance, after in ((returns, states[0]), (1 - returns, state)):
            for bit, fires, weight in readings if "M" in name else [("", "", 1)]:
                yield bit, fires, chance * weight, np.outer(after, np.conj(state))

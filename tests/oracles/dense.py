"""A small density-matrix simulator, and random noisy circuits for it. It shares no code with the product.

A circuit is a list of (name, args, targets). Paulis in products are written as in "X0*Z1".
"""

from collections import defaultdict
from functools import reduce
from itertools import product

import numpy as np
import stim
from scipy.linalg import expm

PAULIS = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
ONE_QUBIT = ["H", "S", "S_DAG", "SQRT_X", "C_XYZ", "X", "Y"]
TWO_QUBIT = ["CX", "CZ", "CY", "ISWAP", "SQRT_YY"]


def random_circuit(rng, num_qubits, length, max_records=6, noise=True):
    def pauli():
        qubits = rng.sample(range(num_qubits), rng.randint(1, min(3, num_qubits)))
        return "*".join(f"{rng.choice('XYZ')}{qubit}" for qubit in qubits)

    circuit, records = [], 0
    for _ in range(length):
        qubit, other = rng.sample(range(num_qubits), 2)
        p, angle = (
            rng.choice([0.02, 0.1, 0.3, 0.7]),
            rng.choice([0.25, -0.25, 0.25, round(rng.uniform(-2, 2), 3)]),
        )
        choices = [
            (rng.choice(ONE_QUBIT), [], [qubit]),
            (rng.choice(TWO_QUBIT), [], [qubit, other]),
            (rng.choice(TWO_QUBIT), [], [qubit, other]),
            ("R_PAULI", [angle], [pauli()]),
            ("R_PAULI", [angle], [f"Z{qubit}"]),
            ("R_PAULI", [angle], [f"Z{qubit}"]),
            rng.choice([("R", [], [qubit]), ("EXP_VAL", [], [pauli()]), ("H", [], [qubit])]),
        ]
        if noise:
            channels = [
                ("DEPOLARIZE1", [p], [qubit]),
                ("DEPOLARIZE2", [p], [qubit, other]),
                ("E", [p], [pauli()]),
                ("PAULI_CHANNEL_1", [p / 2, rng.choice([0, p / 3]), p / 4], [qubit]),
            ]
            choices.append(rng.choice(channels))
        if records < max_records - 2:
            recorders = [
                ("MPP", [p / 4] * noise, [pauli()]),
                ("MR", [], [qubit]),
                ("HERALDED_ERASE", [p], [qubit]),
            ]
            choices.append(rng.choice(recorders[: 2 + noise]))
        if records:
            choices.append((rng.choice(["CX", "CZ"]), [], [f"rec[-{rng.randint(1, records)}]", qubit]))
        circuit.append(rng.choice(choices))
        records += circuit[-1][0] in ("MPP", "MR", "HERALDED_ERASE")
    return circuit + [("MPP", [], [pauli()]) for _ in range(max_records - records)]


def as_text(circuit):
    return "".join(
        f"IF {' '.join(targets)} {{\n{as_text(args)}}}\n"
        if name == "IF"
        else f"{name}{f'({str(args)[1:-1]})' if args else ''} {' '.join(map(str, targets))}\n"
        for name, args, targets in circuit
    )


def operator(num_qubits, factors):
    return reduce(np.kron, [PAULIS[factors.get(qubit, "I")] for qubit in range(num_qubits)])


def simulate(circuit, num_qubits):
    """The probability of each string of records, and the mean of each EXP_VAL."""
    start = np.zeros((2**num_qubits,) * 2, complex)
    start[0, 0] = 1
    exp_vals = []
    branches = _evolved({"": start}, circuit, num_qubits, exp_vals)
    return {records: np.trace(rho).real for records, rho in branches.items()}, exp_vals


def _evolved(branches, circuit, num_qubits, exp_vals):
    for name, args, targets in circuit:
        if name == "IF":  # its args are its body
            is_odd = {key: sum(key[int(rec[4:-1])] == "1" for rec in targets) % 2 for key in branches}
            ran = _evolved({key: rho * is_odd[key] for key, rho in branches.items()}, args, num_qubits, [])
            for key in (key for key in branches if not is_odd[key]):
                padded = key.ljust(len(next(iter(ran))), "0")
                ran[padded] = ran.get(padded, 0) + branches[key]
            branches = ran
            continue
        if name == "EXP_VAL":
            pauli = _product(num_qubits, targets[0])
            exp_vals.append(sum(np.trace(pauli @ rho).real for rho in branches.values()))
            continue
        following = defaultdict(complex)
        if name == "READOUT_NOISE":
            branches = misread(branches, args, targets)
            continue
        terms = None if _is_feedback(targets) else _kraus(num_qubits, name, args, targets)
        for records, rho in branches.items():
            for bit, weight, matrix in terms or _feedback(num_qubits, name, targets, records):
                following[records + bit] += weight * matrix @ rho @ matrix.conj().T
        branches = following
    return branches


def misread(branches, args, targets):
    """Branches go by their records, or by a pair that starts with them."""
    following, at = defaultdict(complex), int(targets[0][4:-1])
    for key, rho in branches.items():
        bits = list(key if isinstance(key, str) else key[0])
        chance, bits[at] = args[-int(bits[at])], "10"[int(bits[at])]
        following[key] += (1 - chance) * rho
        following["".join(bits) if isinstance(key, str) else ("".join(bits), key[1])] += chance * rho
    return following


def relaxation_kraus(name, args):
    """(weight, operator) pairs. Thermal relaxation solves its Lindblad equation."""
    down = np.array([[0, 1], [0, 0]])
    if name == "AMPLITUDE_DAMPING":
        return [(1, np.diag([1, (1 - args[0]) ** 0.5])), (args[0], down)]
    decay, dephasing, excited = [*args, 0][:3]
    jumps = [
        (decay * (1 - excited), down),
        (decay * excited, down.T),
        (dephasing / 2 - decay / 4, PAULIS["Z"]),
    ]
    one = np.eye(2)
    generator = sum(
        rate * (np.kron(a, a) - (np.kron(a.T @ a, one) + np.kron(one, a.T @ a)) / 2) for rate, a in jumps
    )
    weights, vectors = np.linalg.eigh(expm(generator).reshape(2, 2, 2, 2).transpose(0, 2, 1, 3).reshape(4, 4))
    return [(max(weight, 0), vector.reshape(2, 2)) for weight, vector in zip(weights, vectors.T, strict=True)]


def likeliest_records(circuit, num_qubits):
    """Of a circuit with no noise: each measurement and reset takes its likelier outcome, or +1 in a tie."""
    state, records = np.eye(2**num_qubits, dtype=complex)[0], ""
    for name, args, targets in (step for step in circuit if step[0] != "EXP_VAL"):
        if _is_feedback(targets):
            terms = _feedback(num_qubits, name, targets, records)
        else:
            terms = _kraus(num_qubits, name, args, targets)
        outcomes = [(bit, matrix @ state) for bit, weight, matrix in terms if weight]
        bit, state = next(outcome for outcome in outcomes if np.linalg.norm(outcome[1]) ** 2 > 0.5 - 1e-9)
        state, records = state / np.linalg.norm(state), records + bit
    return records


def _is_feedback(targets):
    return str(targets[0]).startswith("rec")


def _feedback(num_qubits, name, targets, records):
    fires = records[int(targets[0][4:-1])] == "1"
    return [("", 1, operator(num_qubits, {targets[1]: name[1] if fires else "I"}))]


def _product(num_qubits, text):
    return operator(num_qubits, {int(factor[1:]): factor[0] for factor in text.split("*")})


def _kraus(num_qubits, name, args, targets):
    """(recorded bit, weight, operator) for each way that the instruction can go."""
    identity = np.eye(2**num_qubits)
    if name in ("R_PAULI", "E", "MPP"):
        pauli, value = _product(num_qubits, targets[0]), args[0] if args else 0
        if name == "R_PAULI":
            return [("", 1, np.cos(np.pi * value / 2) * identity - 1j * np.sin(np.pi * value / 2) * pauli)]
        if name == "E":
            return [("", 1 - value, identity), ("", value, pauli)]
        projectors = [(identity + pauli) / 2, (identity - pauli) / 2]
        return [
            (str(bit ^ flip), value if flip else 1 - value, projectors[bit])
            for bit in (0, 1)
            for flip in (0, 1)
        ]
    words = list(product("IXYZ", repeat=len(targets)))
    paulis = [operator(num_qubits, dict(zip(targets, word, strict=True))) for word in words]
    if name in ("AMPLITUDE_DAMPING", "THERMAL_RELAXATION"):
        before, after = np.eye(2 ** targets[0]), np.eye(2 ** (num_qubits - 1 - targets[0]))
        return [
            ("", weight, reduce(np.kron, [before, k, after])) for weight, k in relaxation_kraus(name, args)
        ]
    if name in ("R", "MR"):
        recorded = name == "MR"
        return [
            ("0" * recorded, 1, (identity + paulis[3]) / 2),
            ("1" * recorded, 1, paulis[1] @ (identity - paulis[3]) / 2),
        ]
    if name == "HERALDED_ERASE":
        return [("0", 1 - args[0], identity), *(("1", args[0] / 4, pauli) for pauli in paulis)]
    if args:
        weights = args if len(args) > 1 else [args[0] / (len(paulis) - 1)] * (len(paulis) - 1)
        return [
            ("", weight, pauli) for weight, pauli in zip([1 - sum(weights), *weights], paulis, strict=True)
        ]
    # Stim's matrix is single precision, so it is expanded in Paulis and made unitary again.
    matrix = stim.gate_data(name).tableau.to_unitary_matrix(endian="big").astype(complex)
    local = [operator(len(targets), dict(enumerate(word))) for word in words]
    whole = sum(np.trace(small @ matrix) * large for small, large in zip(local, paulis, strict=True))
    return [("", 1, whole / np.sqrt((whole @ whole.conj().T)[0, 0].real))]

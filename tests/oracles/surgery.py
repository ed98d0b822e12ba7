"""Lattice surgery: two rotated surface codes in |0> idle, merge to measure ZZ, split, and idle again."""

from itertools import product

import stim


def _checks(d, columns):
    """Of the patch on these columns, by the corner at which each lies: its letter and its qubits."""
    found = {}
    for row, column in product(range(d + 1), range(columns[0], columns[-1] + 2)):
        letter, places = "XZ"[(row + column) % 2], product((row - 1, row), (column - 1, column))
        qubits = [c * d + r for r, c in places if 0 <= r < d and c in columns]
        if len(qubits) == 4 or (len(qubits) == 2 and (letter == "Z") == (row in (0, d))):
            found[row, column] = letter, qubits
    return found


def merge_and_split(d, p, merged_rounds):
    """Observable 0 is the result of the merge, and 1 is Z of the left patch. There are no coordinates."""
    apart = _checks(d, range(d)) | _checks(d, range(d + 1, 2 * d + 1))
    merged, data, middle = _checks(d, range(2 * d + 1)), range(d * (2 * d + 1)), range(d * d, d * d + d)
    circuit = stim.Circuit()

    def parity(name, records, *args):
        circuit.append(name, [stim.target_rec(r - circuit.num_measurements) for r in records], args)

    def rounds(checks, last, count):
        """`last` has, for each check whose value is known, the records that give it."""
        nonlocal circuit
        for times in (1, count - 1):
            start, first = len(circuit), circuit.num_measurements
            circuit.append("DEPOLARIZE1", data, p)
            products = ("*".join(f"{letter}{q}" for q in qubits) for letter, qubits in checks.values())
            circuit += stim.Circuit(f"MPP({p}) {' '.join(products)}")
            for record, corner in enumerate(checks, first):
                if corner in last:
                    parity("DETECTOR", [record, *last[corner]])
            if checks is merged and times == 1:
                parity(
                    "OBSERVABLE_INCLUDE",
                    [r for r, c in enumerate(checks, first) if c not in apart and checks[c][0] == "Z"],
                    0,
                )
            circuit = circuit[:start] + circuit[start:] * times
            last = {corner: [r] for r, corner in enumerate(checks, circuit.num_measurements - len(checks))}
        return last

    last = rounds(apart, {corner: [] for corner, (letter, _) in apart.items() if letter == "Z"}, d)
    circuit.append("RX", middle)
    last = rounds(merged, last, merged_rounds)
    records = dict(zip(middle, range(circuit.num_measurements, circuit.num_measurements + d), strict=True))
    circuit.append("MX", middle, p)
    last = rounds(apart, {c: last[c] + [records[q] for q in merged[c][1] if q in middle] for c in apart}, d)
    first = circuit.num_measurements
    circuit.append("M", data, p)
    for corner, (letter, qubits) in apart.items():
        if letter == "Z":
            parity("DETECTOR", [*last[corner], *(first + q for q in qubits)])
    parity("OBSERVABLE_INCLUDE", range(first, first + d), 1)
    return circuit

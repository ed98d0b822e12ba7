"""Hypergraph products of two classical codes (Tillich and Zémor, 2009), and the toric code."""

import math
from itertools import product
from pathlib import Path

from qecsweep.codes.check_matrices import Matrix, read_checks
from qecsweep.codes.css import CssCode, Schedule, css_code, memory, scheduled_memory
from qecsweep.inputs.files import in_folder
from qecsweep.inputs.values import text, whole_number
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS
from qecsweep_kernels.errors import InputError, located


def product_memory(
    basis: str, folder: Path, h1: str, h2: str | None = None, rounds: int | None = None
) -> str:
    return scheduled_memory(basis, product_code(folder, h1, h2, rounds), rounds)


def product_code(folder: Path, h1: str, h2: str | None = None, rounds: int | None = None) -> CssCode:
    from scipy.sparse import eye_array, hstack, kron

    first, second = _classical("h1", h1, folder), _classical("h2", h1 if h2 is None else h2, folder)
    if (size := sum(first.shape) * sum(second.shape)) > MAX_DENSE_QUBITS:
        raise InputError(
            f"The product has {size:,} qubits and checks, and the limit is {MAX_DENSE_QUBITS:,}. "
            "Use smaller codes."
        )
    (rows1, bits1), (rows2, bits2) = ([eye_array(n, dtype=int) for n in h.shape] for h in (first, second))
    hx = hstack([kron(first, bits2, "csr"), kron(rows1, second.T, "csr")], "csr")
    hz = hstack([kron(bits1, second, "csr"), kron(first.T, rows2, "csr")], "csr")
    return css_code(hx, hz, rounds)


def _classical(name: str, file: str, folder: Path) -> Matrix:
    with located(name):
        return read_checks(in_folder(text(file), folder), name)[0]


def toric_memory(basis: str, d: int, rounds: int | None = None) -> str:
    """Qubits are the edges of a d by d torus. A check meets its own in the order north, sides, south."""
    with located("d"):
        d = whole_number(d, 2, math.isqrt(MAX_DENSE_QUBITS // 4))

    def edge(x: int, y: int) -> int:
        """In coordinates where checks have an even sum, and edges an odd one."""
        return (x % (2 * d) * 2 * d + y % (2 * d)) // 2

    steps = (0, 1), (1, 0), (-1, 0), (0, -1)
    checks = {
        kind: [
            [edge(2 * x + offset + right, 2 * y + offset + up) for right, up in steps]
            for x, y in product(range(d), repeat=2)
        ]
        for offset, kind in enumerate("xz")
    }
    x_steps, z_steps = ([[*enumerate(layer)] for layer in zip(*checks[kind], strict=True)] for kind in "xz")
    schedule = Schedule(x_steps, z_steps, x_start=0)
    return memory(basis, 2 * d * d, {**checks}, d if rounds is None else rounds, schedule)

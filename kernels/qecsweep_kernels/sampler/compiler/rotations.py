"""Each non-Clifford gate, and SPP, as Pauli rotations."""

from collections.abc import Iterator
from itertools import combinations

from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.sampler.compiler.pauli import SparsePauli, sparse_pauli

Turn = tuple[SparsePauli, float]  # an axis, and an angle in half-turns

_FIXED_ANGLES = {"T": 0.25, "T_DAG": -0.25, "TPP": 0.25, "TPP_DAG": -0.25, "SPP": 0.5, "SPP_DAG": -0.5}
# The phase, in half-turns, of the state in which each of the letters has eigenvalue -1.
_CONTROLLED_PHASES = {"CS": ("ZZ", 0.5), "CS_DAG": ("ZZ", -0.5), "CCZ": ("ZZZ", 1.0), "CCX": ("ZZX", 1.0)}


def angle_of(name: str, args: tuple[float, ...]) -> float:
    """For a gate that is one rotation."""
    return args[0] if args else _FIXED_ANGLES[name]


def turns_on_qubits(name: str, args: tuple[float, ...], qubits: tuple[int, ...]) -> Iterator[Turn]:
    if name in _CONTROLLED_PHASES:
        yield from _controlled_phase(qubits, *_CONTROLLED_PHASES[name])
    elif name == "U3":
        theta, phi, lam = args
        for letter, angle in (("Z", lam), ("Y", theta), ("Z", phi)):
            yield sparse_pauli([(qubits[0], letter)]), angle
    elif name == "CH":  # H is Z tilted by a quarter half-turn about Y
        tilt = sparse_pauli([(qubits[1], "Y")])
        yield tilt, -0.25
        yield from _controlled_phase(qubits, "ZZ", 1.0)
        yield tilt, 0.25
    else:
        yield sparse_pauli((qubit, GATES[name].basis) for qubit in qubits), angle_of(name, args)


def _controlled_phase(qubits: tuple[int, ...], letters: str, phase: float) -> Iterator[Turn]:
    """Expands the projector, a product of (1 - P) / 2, into its commuting terms."""
    factors = list(zip(qubits, letters, strict=True))
    for size in range(1, len(factors) + 1):
        for subset in combinations(factors, size):
            yield sparse_pauli(subset), (-1) ** (size + 1) * phase / 2 ** (len(factors) - 1)

"""The instructions of the dialect: Stim's Cliffords as Stim lists them, and the rest by hand."""

from dataclasses import dataclass
from enum import Enum, auto

import stim


class Kind(Enum):
    CLIFFORD = auto()
    NON_CLIFFORD = auto()
    MEASURE = auto()
    MEASURE_RESET = auto()
    RESET = auto()
    NOISE = auto()
    ANNOTATION = auto()


class Takes(Enum):
    """The targets that an instruction accepts, in the words of its error messages."""

    QUBITS = "qubits"
    PRODUCTS = "Pauli products such as X0*Z1"
    PAULIS = "Paulis such as X0"
    RECORDS = "records such as rec[-1]"
    RECORDS_OR_PAULIS = "records such as rec[-1], or Paulis"
    BITS = "the bits 0 and 1"
    NOTHING = "no targets"


@dataclass(frozen=True, slots=True, eq=False)
class Gate:
    name: str
    kind: Kind
    takes: Takes = Takes.QUBITS
    arity: int = 1  # targets per group
    num_args: tuple[int, ...] | None = (0,)  # the accepted counts; None for any
    basis: str = ""  # the Pauli that is measured, prepared or rotated about
    heralded: bool = False

    @property
    def appends_records(self) -> bool:
        return self.heralded or self.kind in (Kind.MEASURE, Kind.MEASURE_RESET)

    @property
    def args_are_probabilities(self) -> bool:
        return self.kind in (Kind.NOISE, Kind.MEASURE, Kind.MEASURE_RESET)


def _cliffords() -> list[Gate]:
    return [
        Gate(name, Kind.CLIFFORD, Takes.PRODUCTS)
        if data.takes_pauli_targets
        else Gate(name, Kind.CLIFFORD, arity=2 if data.is_two_qubit_gate else 1)
        for name, data in stim.gate_data().items()
        if data.is_unitary
    ]


def _in_basis(letter: str) -> list[Gate]:
    suffix = letter.replace("Z", "")
    return [
        Gate(f"M{suffix}", Kind.MEASURE, num_args=(0, 1), basis=letter),
        Gate(f"M{letter * 2}", Kind.MEASURE, arity=2, num_args=(0, 1), basis=letter),
        Gate(f"MR{suffix}", Kind.MEASURE_RESET, num_args=(0, 1), basis=letter),
        Gate(f"R{suffix}", Kind.RESET, basis=letter),
        Gate(f"R_{letter}", Kind.NON_CLIFFORD, num_args=(1,), basis=letter),
        Gate(f"R_{letter * 2}", Kind.NON_CLIFFORD, arity=2, num_args=(1,), basis=letter),
        Gate(f"{letter}_ERROR", Kind.NOISE, num_args=(1,), basis=letter),
    ]


IF, END_IF = "IF", "END_IF"  # the edges of a block; see blocks.py

_ALL = [
    *_cliffords(),
    *(gate for letter in "XYZ" for gate in _in_basis(letter)),
    *(Gate(f"DEPOLARIZE{n}", Kind.NOISE, arity=n, num_args=(1,)) for n in (1, 2, 3)),
    *(Gate(f"PAULI_CHANNEL_{n}", Kind.NOISE, arity=n, num_args=(4**n - 1,)) for n in (1, 2, 3)),
    Gate("MPP", Kind.MEASURE, Takes.PRODUCTS, num_args=(0, 1)),
    Gate("MPAD", Kind.MEASURE, Takes.BITS, num_args=(0, 1)),
    Gate("E", Kind.NOISE, Takes.PAULIS, num_args=(1,)),
    Gate("ELSE_CORRELATED_ERROR", Kind.NOISE, Takes.PAULIS, num_args=(1,)),
    Gate("HERALDED_ERASE", Kind.NOISE, num_args=(1,), heralded=True),
    Gate("HERALDED_ERASE2", Kind.NOISE, arity=2, num_args=(1,), heralded=True),
    Gate("HERALDED_PAULI_CHANNEL_1", Kind.NOISE, num_args=(4,), heralded=True),
    Gate("I_ERROR", Kind.NOISE, num_args=None),
    Gate("II_ERROR", Kind.NOISE, arity=2, num_args=None),
    Gate("READOUT_NOISE", Kind.NOISE, Takes.RECORDS, num_args=(1, 2)),
    Gate("THERMAL_RELAXATION", Kind.NOISE, num_args=(2, 3)),
    Gate("LEAKAGE", Kind.NOISE, num_args=(1, 2)),
    *(Gate(name, Kind.NOISE, num_args=(1,)) for name in ("AMPLITUDE_DAMPING", "LOSS", "RELAX")),
    Gate("RL", Kind.NOISE),
    Gate("HERALD_LEAKAGE_EVENT", Kind.NOISE, num_args=(0, 1), heralded=True),
    Gate("HERALD_LOSS_EVENT", Kind.NOISE, num_args=(0, 1), heralded=True),
    Gate("LEAKAGE_RULE", Kind.ANNOTATION, Takes.NOTHING, num_args=None),
    Gate("T", Kind.NON_CLIFFORD, basis="Z"),
    Gate("T_DAG", Kind.NON_CLIFFORD, basis="Z"),
    Gate("CROSSTALK", Kind.NON_CLIFFORD, arity=2, num_args=(1,), basis="Z"),
    Gate("U3", Kind.NON_CLIFFORD, num_args=(3,)),
    Gate("R_PAULI", Kind.NON_CLIFFORD, Takes.PRODUCTS, num_args=(1,)),
    Gate("TPP", Kind.NON_CLIFFORD, Takes.PRODUCTS),
    Gate("TPP_DAG", Kind.NON_CLIFFORD, Takes.PRODUCTS),
    *(Gate(name, Kind.NON_CLIFFORD, arity=2) for name in ("CS", "CS_DAG", "CH")),
    *(Gate(name, Kind.NON_CLIFFORD, arity=3) for name in ("CCZ", "CCX")),
    Gate("EXP_VAL", Kind.ANNOTATION, Takes.PRODUCTS, num_args=(0, 1)),
    Gate("DETECTOR", Kind.ANNOTATION, Takes.RECORDS, num_args=None),
    Gate("DISCARD", Kind.ANNOTATION, Takes.RECORDS, num_args=None),
    Gate("OBSERVABLE_INCLUDE", Kind.ANNOTATION, Takes.RECORDS_OR_PAULIS, num_args=(1,)),
    Gate(IF, Kind.ANNOTATION, Takes.RECORDS),
    Gate(END_IF, Kind.ANNOTATION, Takes.NOTHING),
    Gate("TICK", Kind.ANNOTATION, Takes.NOTHING),
    Gate("QUBIT_COORDS", Kind.ANNOTATION, num_args=None),
    Gate("SHIFT_COORDS", Kind.ANNOTATION, Takes.NOTHING, num_args=None),
]

GATES = {gate.name: gate for gate in _ALL}
WITH_PROBABILITIES = frozenset(gate.name for gate in _ALL if gate.args_are_probabilities)
DAMPING = ("THERMAL_RELAXATION", "AMPLITUDE_DAMPING")
BY_LEVEL = ("READOUT_NOISE", "LEAKAGE")  # two arguments are the chances for a 0 and for a 1

ALIASES = {alias: name for name, data in stim.gate_data().items() for alias in data.aliases} | {
    "U": "U3",
    "RXX": "R_XX",
    "RYY": "R_YY",
    "RZZ": "R_ZZ",
}

# Gate -> {position in the pair where a record may stand: the Pauli that it applies to the other}.
FEEDBACK = {"CX": {0: "X"}, "CY": {0: "Y"}, "CZ": {0: "Z", 1: "Z"}, "XCZ": {1: "X"}, "YCZ": {1: "Y"}}

# Other simulators' instructions that cannot be sampled here, each with the way out.
REFUSED = {
    "LEVEL_TRANSITION": "Use LEAKAGE(p0, p1), LOSS and RELAX.",
    "LEAKAGE_INTERACTION": "Set leaked_partner and spread under [leakage]; they hold for every gate.",
    "LOSS_INTERACTION": "Set lost_partner under [leakage]; it holds for every gate.",
}

COHERENT_NOISE_TAG = "noise"

"""What each column of a calibration table means, from its header alone."""

import re
from dataclasses import dataclass, replace

from qecsweep.noise.places import MEASURE, RESET, known_place
from qecsweep_kernels.errors import InputError

ERROR, DURATION, T1, T2, P01, P10, ZZ = QUANTITIES = "error", "duration", "T1", "T2", "p01", "p10", "ZZ"
GATE, QUBITS = "gate", "qubits"
# Of ten, for each unit. casefold() turns a micro sign into mu.
POWERS = {"s": 0, "ms": -3, "us": -6, "\u03bcs": -6, "ns": -9, "%": -2}
FREQUENCIES = {"hz": 0, "khz": 3, "mhz": 6}
POWERS |= FREQUENCIES


@dataclass(frozen=True, slots=True)
class Column:
    header: str = ""
    holds: str = ""  # a quantity, GATE or QUBITS; empty if it is not read
    place: str = ""  # as in "CZ error"
    unit: str = ""
    order: tuple[int, str] = (0, "")  # of its qubits among those of the other columns
    is_fidelity: bool = False
    is_average: bool | None = False  # whether a gate's error is its average infidelity; None if unclear


_QUANTITIES = {
    **dict.fromkeys(["error", "error rate"], Column(holds=ERROR)),
    **{
        f"{kind}{word}": Column(holds=ERROR, is_fidelity=word == "fidelity", is_average=is_average)
        for kind, is_average in (("", None), ("average ", True), ("process ", False))
        for word in ("fidelity", "infidelity")
    },
    **dict.fromkeys(["duration", "time", "length"], Column(holds=DURATION)),
    **dict.fromkeys(["t1", "t 1", "t1 time"], Column(holds=T1)),
    **dict.fromkeys(["t2", "t 2", "t2 time", "t2 echo"], Column(holds=T2)),
    **dict.fromkeys(["p01", "prob meas1 prep0"], Column(holds=P01)),
    **dict.fromkeys(["p10", "prob meas0 prep1"], Column(holds=P10)),
    **dict.fromkeys(["zz", "zz crosstalk", "zz rate"], Column(holds=ZZ)),
}
_GATE_HEADER = re.compile(r"(gate|operation|instruction)( name)?")
_QUBITS_HEADER = re.compile(r"(qubits?|q|pair|control|target)(?: qubit)? ?([0-9ab]?)")
_ROLES = {"control": -1, "target": 1}
_PLACE_WORDS = {
    **dict.fromkeys(["readout", "measurement", "readout assignment"], MEASURE),
    **dict.fromkeys(["sx", "x sx"], "SQRT_X"),
    **dict.fromkeys(["pauli x", "single qubit pauli x"], "X"),
    "init": RESET,
    "id": "I",
    "ecr": "CX",  # the same gate but for rotations of single qubits
    "z axis rotation rz": "R_Z",
    "single qubit": "1q",
    "two qubit": "2q",
}
_IBM_ROTATIONS = {"rx": "R_X", "ry": "R_Y", "rz": "R_Z"}  # to Stim these are resets


def place_word(word: str, is_ibm: bool) -> str:
    """In our own spelling."""
    return (_PLACE_WORDS | _IBM_ROTATIONS if is_ibm else _PLACE_WORDS).get(word.lower(), word)


def words_of(header: str) -> list[str]:
    return re.findall(r"%|[^\W_]+", header.casefold())


def column_of(header: str, is_ibm: bool = False) -> Column:
    words = words_of(header)
    if _GATE_HEADER.fullmatch(" ".join(words)):
        return Column(header, GATE)
    if match := _QUBITS_HEADER.fullmatch(" ".join(words)):
        return Column(header, QUBITS, order=(_ROLES.get(match[1], 0), match[2]))
    unit = words.pop() if words and words[-1] in POWERS else ""
    words = [word for word in words if word != "gate"]
    for split in range(len(words)):
        prefix, column = " ".join(words[:split]), _QUANTITIES.get(" ".join(words[split:]))
        place = prefix and known_place(place_word(prefix, is_ibm).replace(" ", "_"))
        if column and place is not None and not (place and column.holds in (T1, T2, ZZ)):
            is_average = True if is_ibm and "process" not in words else column.is_average
            return replace(column, header=header, place=place, unit=unit, is_average=is_average)
    return Column(header)


def refuse_unclear(unread: list[Column], read: set[str]) -> None:
    """A column that may hold noise is never passed over."""
    for column in unread:
        words = [word for word in words_of(column.header) if word not in POWERS]
        if lifetimes := {word[:2].upper() for word in words}.intersection((T1, T2)):
            is_noise = not lifetimes <= read  # or else it is a remark on one, such as its uncertainty
        else:
            is_noise = bool(re.search(r"(error( rate)?|fidelity|duration|length)$", " ".join(words)))
        if is_noise:
            raise InputError(
                f"It is unclear what the column {column.header!r} holds. Name it as in 'CZ error', "
                "'readout duration (ns)' or 'T1 (us)', or remove it."
            )

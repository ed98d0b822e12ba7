"""The core's steps as rows, with each rotation's cosine and sine tabulated over its sign bits."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.compiler.core import Core, Expect, Measure, Rotate
from qecsweep_kernels.sampler.compiler.signature_table import sign_classes

ROTATE, MEASURE, EXPECT = range(3)
# A step's columns. A measurement has its partner in X. FIRST and END are a rotation's range of fields.
KIND, X, Z, WIDTH, FIRST, END = range(6)
# A field's columns. Its bits of the signature select a phasor, and the phasors of a rotation multiply.
WORD, SHIFT, MASK, FIRST_PHASOR = range(4)

_FIELD_BITS = 6


@dataclass(frozen=True, slots=True)
class StepTables:
    steps: NDArray[np.int32]
    fields: NDArray[np.int32]
    phasors: NDArray[np.float64]  # cosine and sine of half the angle
    sign_bits: dict[int, int]  # bit of the signature -> the Pauli operation whose sign it holds


def tabulate_steps(core: Core, varying: NDArray[np.uint64]) -> StepTables:
    """`varying` has the signs of all that can change a sign from shot to shot."""
    classes = sign_classes(varying, core.live_signs.bit_length())
    steps: list[tuple[int, ...]] = []
    fields: list[tuple[int, ...]] = []
    phasors: list[tuple[float, float]] = []
    sign_bits: dict[int, int] = {}
    bit = 0
    for step in core.steps:
        match step:
            case Rotate():
                first = len(fields)
                for fixed, terms in _fields(step, classes, core.constant.signs):
                    if bit % 64 + len(terms) > 64:
                        bit += -bit % 64
                    word, shift = divmod(bit, 64) if terms else (0, 0)
                    fields.append((word, shift, (1 << len(terms)) - 1, len(phasors)))
                    phasors += _phasors(fixed, [angle for _, angle in terms])
                    sign_bits.update(enumerate((sign for sign, _ in terms), start=bit))
                    bit += len(terms)
                steps.append((ROTATE, step.x, step.z, step.width, first, len(fields)))
            case Measure():
                steps.append((MEASURE, step.partner, step.z, step.width, 0, 0))
            case Expect():
                steps.append((EXPECT, step.x, step.z, step.width, 0, 0))
            case _:
                assert_never(step)
    return StepTables(
        np.array(steps, np.int32).reshape(-1, 6),
        np.array(fields, np.int32).reshape(-1, 4),
        np.array(phasors, np.float64).reshape(-1, 2),
        sign_bits,
    )


def _fields(
    rotate: Rotate, classes: list[int], negated: int
) -> Iterator[tuple[float, list[tuple[int, float]]]]:
    """A fixed angle and a few (sign, angle) each. Terms whose signs always agree share a bit."""
    angles: defaultdict[int, list[float]] = defaultdict(list)
    holders: dict[int, int] = {}
    for sign, half_turns in rotate.terms:
        if sign is None:
            angles[0].append(half_turns)
        else:
            angles[classes[sign]].append(math.fmod(half_turns, 4) * (-1) ** (negated >> sign & 1))
            holders[classes[sign]] = sign
    fixed = math.fsum(angles.pop(0, []))
    terms = [(holders[label], angle) for label, parts in angles.items() if (angle := math.fsum(parts))]
    for start in range(0, max(1, len(terms)), _FIELD_BITS):
        yield 0.0 if start else fixed, terms[start : start + _FIELD_BITS]


def _phasors(fixed: float, angles: list[float]) -> Iterator[tuple[float, float]]:
    for signs in range(1 << len(angles)):
        half_turns = math.fsum([fixed, *(-a if signs >> i & 1 else a for i, a in enumerate(angles))])
        yield math.cos(math.pi * half_turns / 2), math.sin(math.pi * half_turns / 2)

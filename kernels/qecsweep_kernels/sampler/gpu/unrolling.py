"""Writing a core as straight calls for unrolled.cu.

The state's indices have a basis: a vector for each bit of an amplitude's number in its lane, and one for each
bit of the lane's. A rotation is cheap if its X mask is a sum of the former. One exchange between lanes adds
lane vectors to those, which makes several of the coming rotations cheap at once.
"""

import random
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.compiler.masks import bits, parity, xor_all
from qecsweep_kernels.sampler.tables.packed import CHECK, TIE, CoreTables
from qecsweep_kernels.sampler.tables.steps import (
    END,
    FIRST,
    FIRST_PHASOR,
    KIND,
    MASK,
    MEASURE,
    ROTATE,
    WIDTH,
    X,
    Z,
)

REGISTER_BITS = 5  # 32 complex amplitudes take half of a thread's registers
_LANE_BITS = 5
_FEWEST_TO_SKEW = 3  # register vectors
_MOST_STEPS = 500  # so that it builds in seconds, and no product of probabilities underflows
_MOST_GROWTH = 2.0**300  # of an amplitude, by dividing rotations by their cosines
_CONJUGATE = 1 << 31

Step = Sequence[int]


class Unrolled(NamedTuple):
    calls: list[str]
    phasors: NDArray[np.float64]
    lanes: int
    amplitudes: int  # in a lane
    is_real: bool

    def defines(self) -> dict[str, int | str]:
        sizes = {"LANES": self.lanes, "AMPLITUDES": self.amplitudes}
        return {"STEPS": " \\\n".join(self.calls), "IS_REAL": int(self.is_real), **sizes}


def unroll(tables: CoreTables, register_bits: int = REGISTER_BITS) -> Unrolled | None:
    """None if the core is too wide or long, is in single precision, or does more than rotate and measure."""
    steps = tables.steps.tolist()
    is_plain = {step[KIND] for step in steps} == {ROTATE, MEASURE} and (tables.readings[:, TIE] < 0).all()
    if not is_plain or len(steps) > _MOST_STEPS or tables.phasors.dtype != np.float64:
        return None
    real = _in_real_numbers(steps)
    steps, register_bits = real or steps, register_bits + bool(real)
    fused = _ancillas(steps)
    width = max(step[WIDTH] - (index in fused or index - 1 in fused) for index, step in enumerate(steps))
    if width > register_bits + _LANE_BITS:
        return None
    writer = _Writer(tables, max(0, width - register_bits))
    for index, step in enumerate(steps):
        if step[KIND] == MEASURE:
            writer.measure(step, steps[index - 1] if index - 1 in fused else None)
        elif index not in fused:
            writer.rotate(step, steps[index + 1 :])
    sizes = 1 << len(writer.lanes), 1 << min(width, register_bits)
    return Unrolled(writer.calls, writer.phasors, *sizes, is_real=bool(real))


def _in_real_numbers(steps: Sequence[Step]) -> list[Step] | None:
    """The steps on real numbers, if an amplitude is always real or imaginary by the parity of its index.

    That holds where a reflection in time leaves the circuit alone, as for layers of T gates on a CSS code. An
    outcome can swap the two kinds, which conjugates the state and so negates the rotations that mix them.
    """
    imaginary = width = 0  # an amplitude is imaginary if its index has odd parity on this mask
    rewritten: list[Step] = []
    for step in steps:
        row, mixes = list(step), not parity(step[X] & step[Z])
        if step[KIND] == MEASURE:
            swaps, width = parity(imaginary & step[X]), step[WIDTH] - 1
            imaginary = (imaginary ^ step[Z] * swaps) & (1 << width) - 1
            row[X] |= _CONJUGATE * swaps
        elif parity(imaginary & step[X]) != mixes and step[WIDTH] == width:
            return None
        else:
            imaginary ^= (parity(imaginary & step[X]) != mixes) << step[WIDTH] - 1
            row[Z], width = row[Z] ^ (imaginary | _CONJUGATE) * mixes, step[WIDTH]
        rewritten.append(row)
    return rewritten


def _ancillas(steps: Sequence[Step]) -> set[int]:
    """Rotations that activate a qubit for a measurement that follows at once. The two are done as one."""
    widths = [0, *(step[WIDTH] - (step[KIND] == MEASURE) for step in steps)]
    return {
        index
        for index, (step, after) in enumerate(pairwise(steps))
        if widths[index + 1] > widths[index] and after[KIND] == MEASURE and parity(step[X] & after[Z])
    }


class _Writer:
    def __init__(self, tables: CoreTables, lane_bits: int) -> None:
        self.calls: list[str] = []
        self.phasors = tables.phasors.astype(np.float64)
        self.lanes = [0] * lane_bits  # 0 where the lanes hold copies
        self._registers: list[int] = []
        self._random = random.Random(0)
        self._tables, self._reading, self._growth = tables, 0, 1.0

    def rotate(self, step: Step, later: Sequence[Step]) -> None:
        x, is_odd = step[X], parity(step[X] & step[Z])
        parts = self._parts(x)
        # X must end as a sum of register vectors alone, or failing that of lane vectors alone.
        if parts and parts[1] and not parts[0] and len(self._registers) >= _FEWEST_TO_SKEW:
            self._skew(parts[1].bit_length() - 1)
            parts = self._parts(x)
        if parts and all(parts):
            self._exchange([step, *later])
            parts = self._parts(x)
        self._angle(step)
        size, z = self._size, self._on_registers(step[Z])
        if parts is None and 0 in self.lanes:
            self._call("split_lanes", [size, z, is_odd], 1 << self.lanes.index(0), x)
            self.lanes[self.lanes.index(0)] = x
        elif parts is None:
            self._call("double_up", [size, z, is_odd])
            self._registers.append(x)
        else:
            self._call("rotate_across" if parts[1] else "rotate", [size, max(parts), z, is_odd])

    def measure(self, step: Step, ancilla: Step | None) -> None:
        size, z = self._size, self._on_registers(step[Z])
        self._call("weigh", [size, z, _mask(self.lanes)], step[Z])
        if ancilla:
            self._angle(ancilla)
            self._call("mix_weights", [])
        self._call("decide", [self._reading])
        if ancilla:
            pivot = ancilla[X]
            self._call("stay_or_move", [size, self._on_registers(ancilla[Z]), parity(pivot & ancilla[Z]), z])
        elif z:
            pivot = self._registers.pop(z.bit_length() - 1)
            self._call("halve", [size, z, 1 << z.bit_length() - 1])
        else:
            bit = _mask(parity(vector & step[Z]) for vector in self.lanes).bit_length() - 1
            pivot, self.lanes[bit] = self.lanes[bit], 0
            self._call("join_lanes", [size], 1 << bit)
        top, partner = 1 << step[WIDTH] - 1, step[X] & ~_CONJUGATE
        self._call("retire", [], pivot, top, partner)
        for vectors in (self._registers, self.lanes):
            kept = [vector ^ pivot * parity(vector & step[Z]) for vector in vectors]
            vectors[:] = [vector ^ partner if vector & top else vector for vector in kept]
        for word, flipped in enumerate(self._tables.signatures[1 + self._reading].tolist()):
            if flipped:
                self._call("flip", [], word, f"{flipped:#x}ull")
        if step[X] & _CONJUGATE:
            self._call("conjugate", [])
        self.calls.append(f"if (check({self._tables.readings[self._reading, CHECK]})) return;")
        self._reading += 1

    @property
    def _size(self) -> int:
        return 1 << len(self._registers)

    def _on_registers(self, z: int) -> int:
        return _mask(parity(vector & z) for vector in self._registers)

    def _parts(self, x: int) -> tuple[int, int] | None:
        """Which register vectors and lane vectors sum to it. None if it activates a qubit."""
        basis = _Linear()
        for bit, vector in enumerate([*self._registers, *self.lanes]):
            basis.set(vector, 1 << bit)
        rest, mask = basis.reduced(x)
        return None if rest else (mask % self._size, mask // self._size)

    def _skew(self, lane_bit: int) -> None:
        """No exchange helps a sum of lane vectors. Random ones make that rare from here on."""
        mask = self._random.randrange(1, self._size)
        vector = _sum(self._registers, mask)
        self._call("skew", [self._size, mask], 1 << lane_bit, vector)
        self.lanes[lane_bit] ^= vector

    def _exchange(self, coming: Sequence[Step]) -> None:
        wanted = _Linear()
        for step in coming:
            if step[KIND] == MEASURE:
                break
            if (parts := self._parts(step[X])) and parts[0] and not wanted.set(*parts):
                break
        masks = [wanted.reduced(1 << bit)[1] for bit in range(len(self._registers))]
        self._call("exchange", [self._size, *masks])
        for bit, mask in enumerate(masks):
            self._registers[bit] ^= _sum(self.lanes, mask)

    def _angle(self, step: Step) -> None:
        """Dividing by the cosine halves the arithmetic. It scales all amplitudes alike."""
        first, *others = self._tables.fields[step[FIRST] : step[END]].tolist()
        phasors = self.phasors[first[FIRST_PHASOR] :][: first[MASK] + 1]
        least = float(np.abs(phasors[:, 0]).min())
        if is_tangent := not others and least > 0.1 and self._growth / least < _MOST_GROWTH:
            phasors /= phasors[:, :1].copy()
            self._growth /= least
        self._call("angle", [int(is_tangent)], *first)
        for field in others:
            self._call("add_angle", [], *field)
        self._call("sign", [], f"{step[Z]:#x}")

    def _call(self, name: str, constants: Sequence[int], *arguments: int | str) -> None:
        template = f"<{', '.join(map(str, constants))}>" if constants else ""
        self.calls.append(f"{name}{template}({', '.join(map(str, arguments))});")


class _Linear:
    """A linear map over GF(2), given on some vectors."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, int]] = []

    def reduced(self, vector: int) -> tuple[int, int]:
        """The part of it that lies outside those vectors' span, and the image of the other part."""
        image = 0
        for known, known_image in self._rows:
            if vector ^ known < vector:
                vector, image = vector ^ known, image ^ known_image
        return vector, image

    def set(self, vector: int, image: int) -> bool:
        """False if it has another image already."""
        rest, known_image = self.reduced(vector)
        if rest:
            self._rows.append((rest, image ^ known_image))
        return bool(rest) or image == known_image


def _sum(vectors: Sequence[int], mask: int) -> int:
    return xor_all(vectors[bit] for bit in bits(mask))


def _mask(flags: Iterable[int]) -> int:
    return sum(1 << bit for bit, flag in enumerate(flags) if flag)

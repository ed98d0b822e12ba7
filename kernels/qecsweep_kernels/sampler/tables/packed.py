"""A compiled circuit and a post-selection as tables. They hold no probability, so they serve a grid of p.

A shot is the XOR of its effects: effect 0, then one per reading (a measurement or expectation value of the
core), coin and mechanism. An effect is held twice: as a dense *signature*, with just what decides whether
the shot is kept and whether it is an error, and as its sparse *record bits*. The words of a signature are:

    signs   the fields of the rotations, and so the key of the branch cache
    filter  post-selected parities known before the core; past 128 of them, a 128-bit linear hash
    result  observables, each reading's outcome, then the bits that the readings name
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.circuit.task import Precision
from qecsweep_kernels.sampler.compiler.core import Expect, Measure, Rotate
from qecsweep_kernels.sampler.compiler.signature import NOTHING, OutputColumns, Signature
from qecsweep_kernels.sampler.compiler.signature_table import SignatureTable, sign_bits
from qecsweep_kernels.sampler.compiler.stages import CompiledCircuit
from qecsweep_kernels.sampler.tables.filter import Checks, earliest_checks
from qecsweep_kernels.sampler.tables.flips import Flips
from qecsweep_kernels.sampler.tables.steps import tabulate_steps
from qecsweep_kernels.shots.bits import pack, word_count

# A reading's columns, -1 where they do not apply. CHECK discards the shot if set once the reading is done.
# SIGN negates expectation value EXP_VAL. With TIE, the likelier outcome is taken, or at a tie that bit.
CHECK, EXP_VAL, SIGN, TIE = range(4)

_FILTER_WORDS = 2
# In single precision, rounding gives an impossible branch a weight of up to about 1e-12.
_LIGHTEST_BRANCH = {"double": 0.0, "single": 1e-10}


class CoreTables(NamedTuple):
    signatures: NDArray[np.uint64]
    record_starts: NDArray[np.int32]
    record_words: NDArray[np.int32]
    record_masks: NDArray[np.uint64]
    readings: NDArray[np.int32]
    scored: NDArray[np.uint64]  # over the result words
    fields: NDArray[np.int32]
    phasors: NDArray[np.floating]
    steps: NDArray[np.int32]
    num_readings: int
    num_observables: int
    first_filter_word: int
    first_result_word: int
    lightest_branch: float

    def filters(self, signatures: NDArray[np.uint64]) -> NDArray[np.uint64]:
        return signatures[:, self.first_filter_word : self.first_result_word]


@dataclass(frozen=True, eq=False, slots=True)
class PackedCircuit:
    compiled: CompiledCircuit
    tables: CoreTables
    postselects: bool
    likeliest: bool
    row_words: tuple[int, ...]  # of detectors, observables and measurements

    @property
    def first_mechanism(self) -> int:
        return 1 + self.tables.num_readings + len(self.compiled.mechanisms.coins)


def pack_circuit(
    compiled: CompiledCircuit,
    postselect: Sequence[int] = (),
    scored: Sequence[int] = (),
    reference: Sequence[int] = (),
    precision: Precision = "double",
    likeliest: bool = False,
) -> PackedCircuit:
    core, contents, mechanisms = compiled.core, compiled.contents, compiled.mechanisms
    columns = OutputColumns.of(contents)
    steps_read = [step for step in core.steps if not isinstance(step, Rotate)]
    outcomes = [step.effect if isinstance(step, Measure) else NOTHING for step in steps_read]
    # The constant's signs are folded into the angles.
    constant = Signature(0, core.constant.outputs ^ set(compress(count(), reference)))
    before_noise = SignatureTable.of([constant, *outcomes, *mechanisms.coins], core.live_signs)
    effects = SignatureTable.stacked([before_noise, mechanisms.signatures])
    flips = Flips(effects)
    steps = tabulate_steps(core, effects.signs)
    checks = earliest_checks(postselect, mechanisms.coins, outcomes)
    readings, result_bits = _readings(steps_read, checks, columns, likeliest)

    signs = _sign_words(effects.signs, steps.sign_bits, core.live_signs.bit_length())
    early = checks.before_core
    filters = (
        flips.parities(early) if len(early) <= 64 * _FILTER_WORDS else flips.hashed(early, _FILTER_WORDS)
    )
    results = flips.parities(result_bits)
    for reading in range(len(steps_read)):
        word, bit = divmod(contents.num_observables + reading, 64)
        results[1 + reading, word] |= np.uint64(1 << bit)
    sizes = (contents.num_detectors, contents.num_observables, compiled.num_measurement_columns)
    tables = CoreTables(
        np.hstack([signs, filters, results]),
        *flips.record_bits((0, columns.first_observable, columns.first_measurement), sizes),
        readings=readings,
        scored=pack(np.isin(np.arange(64 * results.shape[1]), scored)),
        fields=steps.fields,
        phasors=steps.phasors.astype(np.float64 if precision == "double" else np.float32),
        steps=steps.steps,
        num_readings=len(steps_read),
        num_observables=contents.num_observables,
        first_filter_word=signs.shape[1],
        first_result_word=signs.shape[1] + filters.shape[1],
        lightest_branch=_LIGHTEST_BRANCH[precision],
    )
    return PackedCircuit(compiled, tables, bool(postselect), likeliest, tuple(map(word_count, sizes)))


def _readings(
    steps_read: Sequence[Measure | Expect], checks: Checks, columns: OutputColumns, likeliest: bool
) -> tuple[NDArray[np.int32], list[frozenset[int]]]:
    """The table of readings, and for each result bit the output columns whose parity it is."""
    result_bits = [frozenset((column,)) for column in range(columns.first_observable, columns.first_exp_val)]
    result_bits += [frozenset()] * len(steps_read)

    def new_bit(members: frozenset[int]) -> int:
        result_bits.append(members)
        return len(result_bits) - 1

    readings = np.full((len(steps_read), 4), -1, np.int32)
    for index, (row, step) in enumerate(zip(readings, steps_read, strict=True)):
        if isinstance(step, Expect):
            row[EXP_VAL] = step.column - columns.first_exp_val
            row[SIGN] = new_bit(frozenset((step.column,)))
        elif likeliest:
            row[TIE] = new_bit(frozenset((columns.first_measurement + step.position,)))
        if index in checks.by_reading:
            row[CHECK] = new_bit(checks.by_reading[index])
    return readings, result_bits


def _sign_words(signs: NDArray[np.uint64], held: dict[int, int], num_signs: int) -> NDArray[np.uint64]:
    """`held` says which sign each bit of the words holds."""
    words = np.zeros((len(signs), word_count(max(held, default=0) + 1)), np.uint64)
    rows = np.flatnonzero(signs.any(axis=1))
    for start in range(0, len(rows), 1024):
        chunk = rows[start : start + 1024]
        bits = np.zeros((len(chunk), 64 * words.shape[1]), bool)
        bits[:, list(held)] = sign_bits(signs[chunk], num_signs)[:, list(held.values())]
        words[chunk] = pack(bits)
    return words

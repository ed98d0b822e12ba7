"""A Clifford circuit's noise as Poisson events. Scaling all their rates by one factor makes it stronger."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.circuit.contents import rotates
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.stratified.faults import counted_faults
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.tables.fault_rates import Events
from qecsweep_kernels.shots.bits import Words, from_words

_WAY_OUT = 'Use method = "stratified" or "direct".'
TOO_FEW_ERRORS = (
    "Splitting finds too few errors to start from, however strong it makes the noise. "
    'Check that the noise can flip a scored observable, or use method = "stratified".'
)


class EventTables(NamedTuple):
    """In the order of the kernel's parameters. A row is record 0, XOR record e + 1 if event e acts."""

    sites: NDArray[np.int32]  # by event
    record_starts: NDArray[np.int32]
    record_words: NDArray[np.int32]
    record_masks: NDArray[np.uint64]


class ScalableNoise(NamedTuple):
    rates: NDArray[np.float64]  # by event
    tables: EventTables
    detectors: csr_array  # a row for each event
    observables: csr_array


def check_splittable(program: Program, decoder: DecoderSpec) -> None:
    """Raises InputError unless a shot's outcome follows from its faults alone, and every shot is decoded."""
    compiled, faults = program.compiled, counted_faults(program)
    if not decoder.decodes:
        raise InputError(f"Splitting needs a decoder, but this point has none. {_WAY_OUT}")
    if program.postselect or decoder.postselect_observables:
        raise InputError(f"Splitting keeps every shot, but this point post-selects. {_WAY_OUT}")
    if compiled.core.steps:
        line = next((i.line for i in written(program.task.circuit) if rotates(i)), None)
        place = f", such as on line {line}" if line else ""
        raise InputError(f"Splitting needs a Clifford circuit, but this has other gates{place}. {_WAY_OUT}")
    if compiled.mechanisms.num_deciding_coins or faults.rates.deciding:
        raise InputError(
            "Splitting needs detectors and observables that are certain without noise, and noise that fires "
            f"less than half of the time. {_WAY_OUT}"
        )
    if not faults.mean:
        raise InputError(f"Splitting needs noise, but none here flips a detector or observable. {_WAY_OUT}")


def scalable_noise(program: Program, watched: Words) -> ScalableNoise:
    """As seen through these detectors and the observables.

    Faults that are not seen would only add variance to the weights. Those that are seen alike become one
    event, so that a hop to another is a real move.
    """
    packed, events = program.packed("double"), counted_faults(program).rates.events
    core, words = packed.tables, packed.row_words[0]
    seen = np.full(sum(packed.row_words), 2**64 - 1, np.uint64)
    seen[:words] = watched[:words]
    records = csr_array(
        (core.record_masks & seen[core.record_words], core.record_words, core.record_starts),
        shape=(len(core.record_starts) - 1, len(seen)),
        copy=True,
    )
    records.eliminate_zeros()
    effects = events.mechanisms + packed.first_mechanism
    is_seen = np.diff(records.indptr)[effects] > 0
    if not (matters := is_seen & (events.rates > 0)).any():
        raise InputError(TOO_FEW_ERRORS)
    rates, effects, sites = _without_cases(events, ~is_seen)[matters], effects[matters], events.sites[matters]
    effects, sites, rates = _merged(records, effects, sites, rates)
    # A site that is left with one case is a plain flip.
    is_plain = (sites > 0) & (np.bincount(sites)[sites] == 1)
    rates[is_plain], sites[is_plain] = -np.log1p(2 * np.expm1(-rates[is_plain])) / 2, 0
    effects, sites, rates = _merged(records, effects, sites, rates)
    records = records[np.r_[0, effects]]
    tables = EventTables(
        sites, records.indptr.astype(np.int32), records.indices.astype(np.int32), records.data
    )
    return ScalableNoise(rates, tables, _bits(records[1:, :words]), _bits(records[1:, words:]))


def _without_cases(events: Events, is_gone: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Rates at which a site's other cases keep their chances, once these no longer block them."""
    rates, at_site = events.rates.copy(), (events.sites > 0) & ~is_gone & (events.rates > 0)
    whole, kept = (np.bincount(events.sites, own)[events.sites[at_site]] for own in (rates, rates * at_site))
    rates[at_site] *= -np.log1p(np.expm1(-whole) * kept / whole) / kept
    return rates


def _merged(
    records: csr_array, effects: NDArray[np.int32], sites: NDArray[np.int32], rates: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]:
    firsts, kinds = np.unique(_first_alike(records[effects], sites), return_inverse=True)
    return effects[firsts], sites[firsts], np.bincount(kinds, rates).astype(np.float64)


def _first_alike(records: csr_array, sites: NDArray[np.int32]) -> list[int]:
    """For each row, the first with the same site and the same words."""
    entries = np.column_stack([records.indices.astype(np.uint64), records.data]).tobytes()
    rows = (entries[start:end] for start, end in pairwise((16 * records.indptr.astype(np.int64)).tolist()))
    firsts: dict[tuple[int, bytes], int] = {}
    return [firsts.setdefault(key, row) for row, key in enumerate(zip(sites.tolist(), rows, strict=True))]


def _bits(records: csr_array) -> csr_array:
    """With a column for each bit of the words."""
    words = records.tocoo()
    entries, bits = np.nonzero(from_words(words.data[:, None], 64, False, np))
    places = words.row[entries], 64 * words.col[entries] + bits
    return csr_array((np.ones(len(bits), bool), places), shape=(records.shape[0], 64 * records.shape[1]))

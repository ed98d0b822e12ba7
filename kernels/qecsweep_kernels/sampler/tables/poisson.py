"""How a shot's Poisson faults are drawn: which shots the sieve passes on, and how many faults they have.

*Silent* faults flip no bit of the filter, and together they often outweigh any bucket of the others, the
*loud* ones. The two kinds are independent, so the loud ones get the closing fault to themselves, and the
silent ones are drawn apart. The sieve also discards shots with a single fault, if all of those must fail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.compiler.signature_table import Indices
from qecsweep_kernels.sampler.tables.closing import Closing, closing_table, no_closing
from qecsweep_kernels.sampler.tables.fault_rates import Events, Rates
from qecsweep_kernels.sampler.tables.packed import CHECK, CoreTables, PackedCircuit
from qecsweep_kernels.sampler.tables.thresholds import CERTAIN, poisson_thresholds


class PoissonDraws(NamedTuple):
    faulty: int  # the sieve's thresholds: for any fault, and for drawing the faults
    candidate: int
    events: Indices  # all that can happen, or the loud ones
    survival: NDArray[np.uint64]  # entry n: the chance that a candidate has more than n of those
    closing: Closing
    silent_events: Indices = np.zeros(0, np.int32)
    silent_survival: NDArray[np.uint64] = np.zeros((1, 2), np.uint64)  # a column without loud ones, one with


def counted_draws(packed: PackedCircuit, events: Events) -> PoissonDraws:
    """For shots that all have a number of faults that is given later, as `survival`."""
    drawn = np.flatnonzero(events.rates).astype(np.int32)
    # What an event at a site does depends on the others, so none of those can close a shot.
    closing = no_closing(CERTAIN) if events.sites.any() else _closing(packed, events, drawn, CERTAIN)
    return PoissonDraws(CERTAIN, closing.candidate, drawn, np.zeros(1, np.uint64), closing)


def plain_draws(rates: Rates) -> PoissonDraws:
    """Every fault of every shot is drawn."""
    faulty, survival = poisson_thresholds(float(rates.events.rates.sum()), least=1)
    drawn = np.flatnonzero(rates.events.rates).astype(np.int32)
    return PoissonDraws(faulty, faulty, drawn, survival, no_closing(faulty))


def poisson_draws(packed: PackedCircuit, rates: Rates, keeps_clean: Callable[[], bool]) -> PoissonDraws:
    """`keeps_clean` tells if all shots with no fault are kept, with equal outcomes. It may simulate."""
    core, events, plain = packed.tables, rates.events, plain_draws(rates)
    if not packed.postselects:
        return plain
    drawn, faulty = plain.events, plain.faulty
    is_loud = core.filters(_signatures(packed, events, drawn)).any(axis=1)
    loud, silent = drawn[is_loud], drawn[~is_loud]
    loud_rate, silent_rate = float(events.rates[loud].sum()), float(events.rates[silent].sum())

    has_other_noise = rates.deciding or packed.compiled.mechanisms.num_deciding_coins
    # With nothing else to flip the filter, one loud fault alone must fail, so a candidate has two or more.
    starts_quiet = not (has_other_noise or core.filters(core.signatures[:1]).any())
    enough_loud, loud_survival = poisson_thresholds(loud_rate, least=1 + starts_quiet)
    closing = _closing(packed, events, loud, enough_loud)
    if not closing.shift:
        return plain
    if not len(silent):
        return PoissonDraws(faulty, closing.candidate, loud, loud_survival, closing)

    # A candidate is now a shot that the closing fault may save, or one with enough silent faults and no loud
    # one. The chances of its numbers of faults are rescaled to that union, in integers so that none is lost.
    one_fails = starts_quiet and _fail_a_check(core, _signatures(packed, events, silent)) and keeps_clean()
    enough_silent, without_loud = poisson_thresholds(silent_rate, least=1 + one_fails)
    only_silent = enough_silent * ((1 << 64) - poisson_thresholds(loud_rate, least=1)[0]) >> 64
    candidate = closing.candidate + only_silent
    survival = np.array([int(cut) * closing.candidate // candidate for cut in loud_survival], np.uint64)
    columns = without_loud, poisson_thresholds(silent_rate, least=0)[1]
    rows = max(map(len, columns))
    silent_survival = np.column_stack([np.pad(column, (0, rows - len(column))) for column in columns])
    return PoissonDraws(faulty, min(candidate, faulty), loud, survival, closing, silent, silent_survival)


def _signatures(packed: PackedCircuit, events: Events, indices: Indices) -> NDArray[np.uint64]:
    return packed.tables.signatures[events.mechanisms[indices] + packed.first_mechanism]


def _closing(packed: PackedCircuit, events: Events, indices: Indices, chance: int) -> Closing:
    filters = packed.tables.filters(_signatures(packed, events, indices))
    return closing_table(filters, events.rates[indices], chance)


def _fail_a_check(core: CoreTables, signatures: NDArray[np.uint64]) -> bool:
    """A fault that changes no sign leaves the clean shot's outcomes, so any check that it flips is failed."""
    checks = core.readings[core.readings[:, CHECK] >= 0, CHECK]
    words = signatures[:, core.first_result_word + checks // 64]
    flips = words >> (checks % 64).astype(np.uint64) & np.uint64(1)
    return bool(flips.any(axis=1).all() and not signatures[:, : core.first_filter_word].any())

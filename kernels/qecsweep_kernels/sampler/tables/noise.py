"""One point's probabilities as tables for drawing faults, not sites.

A shot draws a Poisson number of families from an alias table, and for records with measurements a member of
each. Channels that are not Poisson are drawn by geometric gaps, in groups of sites with equal probabilities.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.tables.fault_rates import Rates
from qecsweep_kernels.sampler.tables.packed import PackedCircuit
from qecsweep_kernels.sampler.tables.poisson import PoissonDraws
from qecsweep_kernels.sampler.tables.thresholds import alias_table, cumulative_cuts, gap_thresholds

# A group's columns: its numbers of sites and cases, and its starts in `gaps`, `case_cuts`, `case_effects`.
SITES, CASES, FIRST_GAP, FIRST_CUT, FIRST_EFFECT = range(5)


class NoiseTables(NamedTuple):
    faulty: np.uint64  # the sieve's thresholds: for any Poisson fault, and for drawing those faults
    candidate: np.uint64
    survival: NDArray[np.uint64]  # as in `PoissonDraws`, like the silent and the closing fields
    cuts: NDArray[np.uint64]  # this and the picks are an alias table
    picks: NDArray[np.int32]  # the effect of each family's first member
    silent_survival: NDArray[np.uint64]
    silent_cuts: NDArray[np.uint64]
    silent_picks: NDArray[np.int32]
    closing_starts: NDArray[np.int32]
    closing_cuts: NDArray[np.uint64]
    closing_effects: NDArray[np.int32]
    pick_events: NDArray[np.int32]  # which of the `Events` each pick and each closing entry is
    closing_events: NDArray[np.int32]
    event_sites: NDArray[np.int32]
    member_starts: NDArray[np.int32]  # by effect; empty without measurement columns
    member_cuts: NDArray[np.uint64]
    member_effects: NDArray[np.int32]
    groups: NDArray[np.int32]  # this and the next three are of the channels that are not Poisson
    gaps: NDArray[np.uint64]  # entry m: the chance that one of the next m + 1 sites fires
    case_cuts: NDArray[np.uint64]
    case_effects: NDArray[np.int32]
    bucket_shift: int  # of the top half of a draw
    silent_shift: int  # the same, or 0 if no faults are drawn apart
    closing_shift: int  # 0 if there is no closing fault
    has_sites: int  # whether an event can be blocked by an earlier one at its site
    has_members: int
    # Groups and coins after the deciding ones flip only measurement columns.
    num_deciding_groups: int
    num_groups: int
    num_deciding_coins: int
    num_coins: int

    def queued_share(self, skips_clean: bool) -> float:
        """Of all shots, those that the sieve passes on."""
        return float(self.candidate) / 2**64 + (0 if skips_clean else 1 - float(self.faulty) / 2**64)

    def faults_per_candidate(self) -> float:
        """Roughly, as it leaves out silent ones."""
        exclusive = self.gaps[self.groups[:, FIRST_GAP]].astype(float) @ self.groups[:, SITES]
        return float(self.survival.sum(dtype=float) + exclusive) / 2**64

    def most_queued(self, shots: int, skips_clean: bool) -> int:
        """Exceeded less than once in 1e30 batches, and the runner would then miss shots and say so."""
        expected = shots * self.queued_share(skips_clean)
        return min(shots, int(expected + 12 * expected**0.5) + 64)


class LoadedNoise(NamedTuple):
    tables: NoiseTables
    on_device: NoiseTables


def tabulate_noise(packed: PackedCircuit, rates: Rates, draws: PoissonDraws) -> NoiseTables:
    mechanisms, events, closing = packed.compiled.mechanisms, rates.events, draws.closing
    effects = events.mechanisms + np.int32(packed.first_mechanism)
    bucket_shift, cuts, picks = _alias(events.rates, draws.events)
    silent_shift, silent_cuts, silent_picks = _alias(events.rates, draws.silent_events)
    closing_events = draws.events[closing.events]
    member_starts, member_cuts, member_effects = _members(packed, rates)
    return NoiseTables(
        np.uint64(draws.faulty),
        np.uint64(draws.candidate),
        draws.survival,
        cuts,
        effects[picks],
        draws.silent_survival,
        silent_cuts,
        effects[silent_picks],
        closing.starts,
        closing.cuts,
        effects[closing_events],
        picks,
        closing_events,
        events.sites,
        member_starts,
        member_cuts,
        member_effects,
        *_groups(packed, [*rates.deciding.items(), *rates.measurement_only.items()]),
        bucket_shift=bucket_shift,
        silent_shift=silent_shift if len(draws.silent_events) else 0,
        closing_shift=closing.shift,
        has_sites=int(events.sites.any()),
        has_members=int(len(member_starts) > 0),
        num_deciding_groups=len(rates.deciding),
        num_groups=len(rates.deciding) + len(rates.measurement_only),
        num_deciding_coins=mechanisms.num_deciding_coins,
        num_coins=len(mechanisms.coins),
    )


def _alias(
    rates: NDArray[np.float64], events: NDArray[np.int32]
) -> tuple[int, NDArray[np.uint64], NDArray[np.int32]]:
    """The shift, cuts and picked events. With none to pick from, event 0, which does nothing."""
    bits, cuts, picks = alias_table(rates[events] if len(events) else np.ones(1))
    return 32 - bits, cuts, np.append(events, np.int32(0))[picks]


def _members(
    packed: PackedCircuit, rates: Rates
) -> tuple[NDArray[np.int32], NDArray[np.uint64], NDArray[np.int32]]:
    families = packed.compiled.mechanisms.families
    has_members = len(packed.compiled.mechanisms.first_members) < len(families)
    starts = np.zeros(len(packed.tables.signatures) * has_members, np.int32)
    cuts: list[int] = []
    effects: list[int] = []
    if has_members:
        members = defaultdict(list)
        for mechanism in np.flatnonzero((rates.mechanisms > 0) & (families > 0)).tolist():
            members[families[mechanism]].append(mechanism)
        for family, numbers in members.items():
            starts[packed.first_mechanism + rates.events.mechanisms[family]] = len(cuts)
            cuts += cumulative_cuts(rates.mechanisms[numbers])
            effects += numbers
    return starts, np.array(cuts, np.uint64), np.array(effects, np.int32) + np.int32(packed.first_mechanism)


def _groups(
    packed: PackedCircuit, groups: Sequence[tuple[tuple[float, ...], list[NDArray[np.int32]]]]
) -> tuple[NDArray[np.int32], NDArray[np.uint64], NDArray[np.uint64], NDArray[np.int32]]:
    rows: list[tuple[int, ...]] = []
    gaps: list[int] = []
    cuts: list[int] = []
    effects: list[int] = []
    for probabilities, blocks in groups:
        sites = np.concatenate(blocks)
        rows.append((*sites.shape, len(gaps), len(cuts), len(effects)))
        gaps += gap_thresholds(sum(probabilities), len(sites)).tolist()
        cuts += cumulative_cuts(probabilities)
        effects += (sites.ravel() + packed.first_mechanism).tolist()
    return (
        np.array(rows, np.int32).reshape(-1, 5),
        np.array(gaps, np.uint64),
        np.array(cuts, np.uint64),
        np.array(effects, np.int32),
    )

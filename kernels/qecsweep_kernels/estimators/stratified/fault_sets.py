"""Every set of n faults that passes the filter, found without listing those that do not.

The filter is linear, so the last fault of a set must flip just what the others have left flipped. Sets grow
a fault at a time, and the last is looked up by that value: n faults cost as much as listing n - 1.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.compiler.signature_table import Indices
from qecsweep_kernels.sampler.tables.fault_rates import Events
from qecsweep_kernels.sampler.tables.packed import PackedCircuit


@dataclass(frozen=True, slots=True)
class EnumeratedSets:
    """A row each. Where no event has a site, order does not matter, and a row stands for all its orders."""

    coins: Indices  # a bit for each deciding coin
    events: Indices  # [set, fault]
    all_pass: bool

    def __len__(self) -> int:
        return len(self.coins)

    def part(self, rows: slice | NDArray[np.int64]) -> "EnumeratedSets":
        return EnumeratedSets(self.coins[rows], self.events[rows], self.all_pass)


class SetFinder:
    def __init__(self, packed: PackedCircuit, events: Events) -> None:
        self._packed, self._events = packed, events
        self._possible = np.flatnonzero(events.rates).astype(np.int32)
        self._num_coins = packed.compiled.mechanisms.num_deciding_coins
        self._is_ordered = bool(events.sites.any())
        self._filters = packed.tables.filters(packed.tables.signatures)

    def find(self, faults: int, most: int) -> EnumeratedSets | None:
        """None if there are more than `most`, or if that many must be looked at to find them."""
        listed = faults if self._is_ordered or not faults else faults - 1
        if self._count(listed) > most:
            return None
        coins = np.arange(1 << self._num_coins, dtype=np.int32)
        sets: EnumeratedSets | None = EnumeratedSets(coins, np.zeros((len(coins), 0), np.int32), True)
        for fault in range(faults):
            sets = None if sets is None else self._extended(sets, most, closes=fault == listed)
        if sets is None:
            return None
        passing = np.flatnonzero(~self.total(sets, self._filters).any(axis=1))
        return EnumeratedSets(sets.coins[passing], sets.events[passing], len(passing) == self._count(faults))

    def total(self, sets: EnumeratedSets, table: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Per set, the XOR of its effects' rows of a table."""
        result = table[np.zeros(len(sets), np.int32)]
        for coin, row in enumerate(table[1 + self._packed.tables.num_readings :][: self._num_coins]):
            result[np.flatnonzero(sets.coins >> coin & 1)] ^= row
        for events in acting(self._events, sets.events).T:
            result ^= table[self._packed.first_mechanism + self._events.mechanisms[events]]
        return result

    def chances(self, sets: EnumeratedSets, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """Of each set among those of its size, for each row of `shares`."""
        # A sorted row stands for its multinomial number of orders, built up a fault at a time.
        orders, repeats = np.full(len(sets), 0.5**self._num_coins), np.ones(len(sets))
        for fault in range(1, 0 if self._is_ordered else sets.events.shape[1]):
            repeats = 1 + repeats * (sets.events[:, fault] == sets.events[:, fault - 1])
            orders *= (fault + 1) / repeats
        chances = np.tile(orders, (len(shares), 1))
        for events in sets.events.T:
            chances *= shares.take(events, axis=1)
        return chances

    def _count(self, faults: int) -> int:
        size = len(self._possible)
        sets = size**faults if self._is_ordered or not size else math.comb(size + faults - 1, faults)
        return int(sets) << self._num_coins

    def _extended(self, sets: EnumeratedSets, most: int, closes: bool) -> EnumeratedSets | None:
        """Each set with each event that may follow it: if that `closes` it, one that clears its filter."""
        effects = self._packed.first_mechanism + self._events.mechanisms[self._possible]
        keys = _key(self._filters[effects]) if closes else np.zeros(len(effects), np.uint64)
        wanted = _key(self.total(sets, self._filters)) if closes else np.zeros(len(sets), np.uint64)
        distinct, buckets = np.unique(keys, return_inverse=True)
        size = len(self._events.rates)
        # Sorted by key and then by event, so that a set's followers are one range. Where order does not
        # matter, it starts at the set's last event, and each set is made once.
        followers = np.sort(buckets * size + self._possible)
        bucket = np.searchsorted(distinct, wanted).clip(max=len(distinct) - 1)
        owners = np.flatnonzero(distinct[bucket] == wanted)
        least = 0 if self._is_ordered or not sets.events.shape[1] else sets.events[owners, -1]
        first = np.searchsorted(followers, bucket[owners] * size + least)
        counts = np.searchsorted(followers, (bucket[owners] + 1) * size) - first
        if counts.sum() > most:
            return None
        longer = sets.part(owners.repeat(counts))
        last = (followers % size).astype(np.int32)[concatenated_ranges(first, counts)]
        return EnumeratedSets(longer.coins, np.column_stack([longer.events, last]), True)


def acting(events: Events, drawn: Indices) -> Indices:
    """The drawn events, with event 0 in place of each whose site an earlier one of its row has taken."""
    if not events.sites.any():
        return drawn
    sites, result = events.sites[drawn], drawn.copy()
    for fault in range(1, drawn.shape[1]):
        site = sites[:, fault : fault + 1]
        result[((sites[:, :fault] == site) & (site > 0)).any(axis=1), fault] = 0
    return result


def concatenated_ranges(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.asarray(np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts))


def _key(filters: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Equal for equal filters. The rare others that agree are sorted out afterwards."""
    return np.asarray(np.bitwise_xor.reduce(filters, axis=1))

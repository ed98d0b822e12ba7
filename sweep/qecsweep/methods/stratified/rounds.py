"""How many shots each stratum of a job is to have, round by round.

Invariant: a round depends only on the pilot shots of the rounds before it. Workers, shard sizes, faults and
resumes therefore change no count of a point that `max_shots` ends.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from qecsweep.methods.interface import Stored
from qecsweep.methods.stratified.rows import FIRST_PILOT_SHOT, strata_of
from qecsweep.scheduling.entry import Stream
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.statistics.allocation import next_round
from qecsweep.statistics.strata import Role, Strata

_SHOTS_PER_PILOT = 5


class StreamKey(NamedTuple):
    """Which of a job's streams of shots."""

    stratum: int
    role: Role

    @property
    def first_shot(self) -> int:
        return FIRST_PILOT_SHOT if self.role == "pilot" else 0


class Rounds:
    def __init__(self, mean_faults: Mapping[str, float], seed: str, ledger: Stored) -> None:
        self.quotas: Counter[StreamKey] = Counter()
        self._mean_faults, self._seed, self._ledger = mean_faults, seed, ledger

    def stream(self, key: StreamKey, point_id: str | None = None) -> Stream:
        """All points of a job hold the same ranges."""
        return Stream(point_id or next(iter(self._mean_faults)), self._seed, *key)

    def stored(self, key: StreamKey) -> RangeSet:
        return self._ledger.ranges.get(self.stream(key), RangeSet())

    @property
    def is_round_done(self) -> bool:
        return not any(map(self.missing, self.quotas))

    def missing(self, key: StreamKey) -> int:
        quota = self.quotas[key]
        return quota - self.stored(key).count_below(key.first_shot + quota)

    def begin_round(self, max_shots: int | None) -> None:
        by_stratum: Counter[int] = Counter()
        for key, quota in self.quotas.items():
            by_stratum[key.stratum] += quota
        added: Counter[StreamKey] = Counter()
        for stratum, shots in next_round([*map(self._pilots, self._mean_faults)], by_stratum).items():
            added[StreamKey(stratum, "pilot")] = shots // _SHOTS_PER_PILOT
            added[StreamKey(stratum, "estimate")] = shots - shots // _SHOTS_PER_PILOT
        if max_shots is not None:
            added = _cut_to(added, max_shots - self._shots_of_other_seeds() - self.quotas.total())
        self.quotas += added

    def _pilots(self, point_id: str) -> Strata:
        """As they stood when the last round ended. After a resume, the ledger holds later ones too."""
        strata, stored = Strata(self._mean_faults[point_id]), strata_of(self._ledger, point_id)
        strata.samples["exact"] = stored.samples["exact"]
        for key, quota in self.quotas.items():
            pilots = stored.pilots.get((self._seed, key.stratum), {}) if key.role == "pilot" else {}
            for shot_offset, sample in sorted(pilots.items()):
                if shot_offset < key.first_shot + quota:
                    strata.add("pilot", key.stratum, sample)
        return strata

    def _shots_of_other_seeds(self) -> int:
        by_seed = (strata_of(self._ledger, point_id).shots_by_seed for point_id in self._mean_faults)
        return min(shots.total() - shots[self._seed] for shots in by_seed)


def _cut_to(shots: Counter[StreamKey], most: int) -> Counter[StreamKey]:
    total = shots.total()
    if total <= most:
        return shots
    cut = Counter({key: count * max(0, most) // total for key, count in shots.items()})
    cut[max(shots, key=shots.__getitem__)] += max(0, most) - cut.total()
    return cut

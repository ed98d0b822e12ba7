"""Whether a failed shard was the fault of its point or of its worker.

The same shots are tried again, elsewhere if possible. If they keep failing, the point is given up. If they
succeed, the slots where they failed are marked, and a slot with too many marks is retired. A death weighs
least, because preemption is nobody's fault, and a hang most, because it costs the most time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from qecsweep_actors.worker.job import Failed

_LIMIT = 6
_WEIGHTS = {"death": 1, "error": 2, "hang": 3}
_SUCCESSES_THAT_CLEAR = 10


@dataclass(frozen=True, slots=True)
class Incident:
    shot_offset: int
    slot: str
    failure: Failed

    @property
    def weight(self) -> int:
        return _WEIGHTS[self.failure.kind]


class Retries:
    def __init__(self) -> None:
        self.retired: dict[str, str] = {}  # the last error, by slot
        self._unresolved: defaultdict[str, list[Incident]] = defaultdict(list)  # by point
        self._marks: Counter[str] = Counter()
        self._successes: Counter[str] = Counter()

    def is_best_for_retry(self, slot: str, slots: Iterable[str], incidents: list[Incident]) -> bool:
        """Best is a slot that has not failed on these shots, then one whose last shard succeeded."""
        suspects = {incident.slot for incident in incidents}

        def standing(candidate: str) -> tuple[bool, bool]:
            return candidate not in suspects, self._successes[candidate] > 0

        return standing(slot) == (True, True) or standing(slot) == max(map(standing, slots))

    def incidents_at(self, point_id: str, shot_offset: int) -> list[Incident]:
        return [found for found in self._unresolved.get(point_id, ()) if found.shot_offset == shot_offset]

    def failed(self, point_id: str, shot_offset: int, slot: str, failure: Failed) -> bool:
        """Returns whether to give the point up."""
        self._successes[slot] = 0
        self._unresolved[point_id].append(Incident(shot_offset, slot, failure))
        return sum(incident.weight for incident in self.incidents_at(point_id, shot_offset)) >= _LIMIT

    def succeeded(self, point_id: str, shots: range, slot: str, ran_out_of_time: bool) -> None:
        self._successes[slot] += 1
        if self._successes[slot] == _SUCCESSES_THAT_CLEAR:
            del self._marks[slot]
        for incident in self._unresolved.pop(point_id, ()):
            if incident.shot_offset not in shots:
                self._unresolved[point_id].append(incident)
            elif ran_out_of_time:  # the shot that failed may lie further on
                self._unresolved[point_id].append(replace(incident, shot_offset=shots.stop))
            elif incident.slot != slot and slot not in self.retired:  # so one slot always remains
                self._mark(incident)

    def _mark(self, incident: Incident) -> None:
        self._marks[incident.slot] += incident.weight
        if self._marks[incident.slot] >= _LIMIT:
            self.retired[incident.slot] = incident.failure.reason

"""Whether a failed shard was the fault of its point or of its worker.

The same shots are tried again, elsewhere if possible. If they keep failing, the point is given up. If they
succeed, the slots where they failed are marked, and a slot with too many marks is retired. A death weighs
least, because preemption is nobody's fault, and a hang most, because it costs the most time.

A shard that served several points is tried again for each alone. Its slot is marked only if all succeed.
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
    suspects: set[str]  # the points of its shard that have not yet passed these shots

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
        failed_on = {incident.slot for incident in incidents}

        def standing(candidate: str) -> tuple[bool, bool]:
            return candidate not in failed_on, self._successes[candidate] > 0

        return standing(slot) == (True, True) or standing(slot) == max(map(standing, slots))

    def incidents_at(self, point_id: str, shot_offset: int) -> list[Incident]:
        return [found for found in self._unresolved.get(point_id, ()) if found.shot_offset == shot_offset]

    def failed(self, point_ids: list[str], shot_offset: int, slot: str, failure: Failed) -> bool:
        """Returns whether to give the point up, which is never so if there are several."""
        self._successes[slot] = 0
        incident = Incident(shot_offset, slot, failure, set(point_ids))
        for point_id in point_ids:
            self._unresolved[point_id].append(incident)
        weight = sum(incident.weight for incident in self.incidents_at(point_ids[0], shot_offset))
        return len(point_ids) == 1 and weight >= _LIMIT

    def succeeded(self, point_ids: list[str], shots: range, slot: str, ran_out_of_time: bool) -> None:
        self._successes[slot] += 1
        if self._successes[slot] == _SUCCESSES_THAT_CLEAR:
            del self._marks[slot]
        for point_id in point_ids:
            for incident in self._unresolved.pop(point_id, ()):
                if incident.shot_offset not in shots:
                    self._unresolved[point_id].append(incident)
                elif ran_out_of_time:  # the shot that failed may lie further on
                    self._unresolved[point_id].append(replace(incident, shot_offset=shots.stop))
                else:
                    incident.suspects.remove(point_id)
                    # Only by another slot that is in use, so that one always remains.
                    if not incident.suspects and incident.slot != slot and slot not in self.retired:
                        self._mark(incident)

    def _mark(self, incident: Incident) -> None:
        self._marks[incident.slot] += incident.weight
        if self._marks[incident.slot] >= _LIMIT:
            self.retired[incident.slot] = incident.failure.reason

"""Direct sampling: each point is one job and one stream of shots, which its partners share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from qecsweep.methods.interface import JobPoints, Method, Planner, Run
from qecsweep.points.point import Point
from qecsweep.scheduling.entry import RECORDED, Entry, Finished, Stream
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.sharing import Partnerships
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.statistics import intervals
from qecsweep_kernels.shots.counts import Disagreements

if TYPE_CHECKING:
    import pyarrow as pa

PAIRED = "paired"  # the column of a point's disagreements with other decoders
Partners = dict[str, Disagreements]  # by point_id
_TIMED_SECONDS = 0.1  # in shorter shards, the time is mostly overhead
_TIMED_SHOTS = 10_000
_TIMED_PROGRESS = 0.05
_LONGEST_BUILD_SECONDS = 10


@dataclass(frozen=True, slots=True)
class _Shared:
    """The details of a row whose shots other decoders got too."""

    paired: list[dict[str, Any]]


def _listed(partners: Partners) -> list[dict[str, Any]]:
    return [{"partner": partner, **asdict(counts)} for partner, counts in partners.items()]


def _job(point: Point, is_last: bool) -> JobPoints:
    # Without records the sampler is faster still, and would lose by waiting for any decoder.
    is_fast = point.decoder.abilities.is_fast and point.decoder.needs_records
    return JobPoints(
        [point], [point.source_id, is_fast, point.most_shots, point.source.recorded_shots, is_last]
    )


class DirectPlanner(Planner):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._partnerships = Partnerships()
        self._streams: dict[str, Stream] = {}
        self._waiting: list[Point] = []
        self._held: list[PointState] = []  # paired, and with no shots until their last partner is there

    def jobs(self, point: Point | None) -> Iterator[JobPoints]:
        """Paired points wait here for the last decoder of their source, so that `schedule` knows that one."""
        if self._waiting and (point is None or point.source_id != self._waiting[0].source_id):
            group, self._waiting = self._waiting, []
            yield from (_job(each, is_last=each is group[-1]) for each in group)
        if point is not None and self._run.is_paired:
            self._waiting.append(point)
        elif point is not None:
            yield _job(point, is_last=True)

    def schedule(self, point_ids: Sequence[str], facts: Sequence[Any], decoder: str) -> bool:
        (point_id,), (source_id, is_fast, most_shots, recorded, is_last), run = point_ids, facts, self._run
        stream = self._streams[point_id] = Stream(point_id, RECORDED if recorded else self._seed)
        taken = self._ledger.ranges.get(stream, RangeSet()).copy()
        point = PointState(point_id, self._tally(point_id), taken, decoder=decoder, has_fast_decoder=is_fast)
        first_shot = run.first_shot
        if most_shots:
            stop = run.stop.within(most_shots)
            point.stop, first_shot = run.part.share(stop), run.part.shots(stop.max_shots or 0).start
        if first_shot:
            taken.add(0, first_shot)
        if run.is_paired:  # with a rule of its own, it is never sent out among other small points
            point.is_paired, point.stop = True, point.stop or self._scheduler.stop
            point.quota = 0
            self._held.append(point)
        self._partnerships.join(point, source_id)
        self._scheduler.add_point(point)
        while is_last and self._held:
            self._scheduler.set_quota(self._held.pop(), None)
        return point.is_paired or point in self._scheduler.active  # a partner may need it later

    def record(self, finished: Finished) -> None:
        stream, sampled = self._streams[finished.point.point_id], finished.sampled
        tally = Tally(sampled.counts, sampled.seconds)
        partners = {finished.served[place]: counts for place, counts in sampled.disagreements.items()}
        shared = _Shared(_listed(partners)) if partners else None
        self._ledger.add(finished.entry(DIRECT.name, stream, finished.shot_offset, tally, shared))

    def unfinished(self) -> dict[str, float]:
        stop_of = self._scheduler.stop_of
        return {point.point_id: point.tally.progress(stop_of(point)) for point in self._scheduler.active}

    def is_timed(self, point_id: str) -> bool:
        """The time of the first few shots may be that of building a kernel, which would foretell days."""
        point = self._scheduler.points[point_id]
        if not point.rates or point.tally.seconds < _TIMED_SECONDS:
            return False
        progress = point.tally.progress(self._scheduler.stop_of(point))
        is_far_on = point.timed_shots >= _TIMED_SHOTS or progress >= _TIMED_PROGRESS
        return is_far_on or point.tally.seconds >= _LONGEST_BUILD_SECONDS

    def seconds_left(self, point_id: str, progress: float) -> float | None:
        point = self._scheduler.points[point_id]
        return point.seconds_left(self._scheduler.stop_of(point))


class Direct(Method[Partners]):
    name = "direct"
    interval = intervals.METHOD
    work = "qecsweep_actors.worker.work:DirectWork"
    planner = DirectPlanner
    counts_give_rates = divides_by_range = True
    summary_columns = (PAIRED,)

    def ledger_fields(self) -> list["pa.Field"]:
        import pyarrow as pa

        counts = [(part.name, pa.int64()) for part in fields(Disagreements)]
        return [pa.field(PAIRED, pa.list_(pa.struct([("partner", pa.string()), *counts])))]

    def details(self, row: Mapping[str, Any]) -> _Shared | None:
        return _Shared(row[PAIRED]) if row[PAIRED] else None

    def no_evidence(self) -> Partners:
        return {}

    def add_evidence(self, evidence: Partners, entry: Entry) -> None:
        for pair in entry.details.paired if entry.details else ():
            counts = Disagreements(*(pair[part.name] for part in fields(Disagreements)))
            evidence[pair["partner"]] = evidence.get(pair["partner"], Disagreements()) + counts

    def is_complete(self, tally: Tally, evidence: Partners, stop: StopRule) -> bool:
        return tally.meets(stop)

    def estimates(self, tallies: Sequence[Tally], evidence: Sequence[Partners]) -> dict[str, list[Any]]:
        rows = [(tally.counts.shots, tally.kept, tally.counts.errors) for tally in tallies]
        shots, kept, errors = np.array(rows, dtype=np.int64).reshape(-1, 3).T
        low, high = intervals.exact_interval(errors, kept)
        with np.errstate(invalid="ignore"):
            return {
                "discard_rate": ((shots - kept) / shots).tolist(),
                "error_rate": (errors / kept).tolist(),
                "error_rate_low": low.tolist(),
                "error_rate_high": high.tolist(),
                **({PAIRED: [*map(_listed, evidence)]} if any(evidence) else {}),
            }


DIRECT = Direct()

"""Decides which worker samples which shots.

Invariant: a point's shot is stored, out with exactly one worker, or free, and the lowest free shots go out
first. A sweep that `max_shots` ends therefore counts the same shots whatever failed on the way.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from qecsweep.scheduling.entry import Finished
from qecsweep.scheduling.pairing import paired_stop
from qecsweep.scheduling.point_state import SHORT_SECONDS, PointState
from qecsweep.scheduling.retries import Incident, Retries
from qecsweep.scheduling.shard import Shard
from qecsweep.scheduling.sharing import expected_costs, keep_pace, rearmost
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.waiting import Waiting
from qecsweep_actors.worker.job import WARM_JOBS, Compiled, Failed, Order, Sampled, Worker

TIMEOUT_SECONDS = 30.0  # that a shard may pass its time limit by
_LARGER = 1.1  # cards of one size differ a little in what they report
_QUEUE_DEPTH = 2  # a worker starts its next shard without waiting for the driver
_SHARDS_PER_SECOND = 100  # about a tenth of what the driver can take
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1, 10  # of a full shard: long beside a call, and little to lose
_LEAST_OF_FULL = 0.1  # of a shard near the end, where smaller ones would be mostly overhead
_TIME_LIMIT = 2  # times a shard's expected time, so that only a surprise cuts it short
_UNTIMED_SECONDS = 1e-3  # expected of a first shard: enough to put its point behind those that have had none
_WORTH_COMPILING = 10  # times a point's setup, in sampling, so that compiling takes a tenth of the time
_WARM_SETUPS = 2  # a point samples for longer than it compiled, or a large grid would compile each one twice
_SMALL_SECONDS = 0.02  # for all of a point, setup included. Its calls then cost the driver more than it does.
_SMALL_STREAK = 4  # after so many in a row, a worker's next new points are taken to be small too
_MOST_SMALL = 32  # in a shard, which the worker compiles whole


@dataclass(eq=False, slots=True)
class _Queue:
    worker: Worker
    shards: list[Shard] = field(default_factory=list)
    started: float = 0.0  # when the first of them began to compile, or to sample
    compiled: Shard | None = None  # the last for which it did
    warm: dict[str, PointState] = field(default_factory=dict)  # by job, least recently used first
    small_streak: int = 0  # of its last shards, that each began and ended small points


class Scheduler:
    def __init__(self, stop: StopRule, shard_shots: int | None = None, timeout: float | None = None) -> None:
        self.stop = stop
        self.points: dict[str, PointState] = {}
        self.active: dict[PointState, None] = {}  # neither complete nor given up
        self.given_up: dict[str, str] = {}  # the reason, by point
        self.rejected: set[str] = set()  # those given up as bad input
        self.retries = Retries()
        self.points_to_come = 0  # that are still being built
        self._shard_shots, self._timeout = shard_shots, timeout or TIMEOUT_SECONDS
        self._hung_seconds: defaultdict[str, float] = defaultdict(float)  # by decoder
        self._too_large: dict[PointState, str] = {}  # why a worker could not hold each
        self._queues: dict[str, _Queue] = {}
        self._unfilled: list[dict[_Queue, None]] = [{} for _ in range(_QUEUE_DEPTH)]  # by length
        self._shards_out = 0
        self._waiting = Waiting(self._effort, self._shots_due)

    @property
    def done(self) -> bool:
        return not self.active and not self._shards_out

    @property
    def workers(self) -> list[Worker]:
        return [queue.worker for queue in self._queues.values()]

    def add_point(self, point: PointState) -> None:
        self.points[point.point_id] = point
        self.set_quota(point, point.quota)
        self._review_partners(point)

    def set_quota(self, point: PointState, quota: int | None) -> None:
        point.quota = quota
        if point.tally.meets(self.stop_of(point)):
            self.active.pop(point, None)
        elif point.point_id not in self.given_up:
            self.active[point] = None
            self._waiting.offer(point)

    def add_worker(self, worker: Worker) -> None:
        self._queues[worker.name] = queue = _Queue(worker)
        self._unfilled[0][queue] = None

    def remove_worker(self, worker: Worker) -> None:
        """Its shards go to others."""
        queue = self._queues[worker.name]
        for shard in list(queue.shards):
            self._take_back(shard)
        del self._queues[worker.name], self._unfilled[0][queue]

    def assign(self, now: float) -> Iterator[Shard]:
        """Idle workers come first, then those with nothing queued.

        Among them the last to finish is first, so that a point's first tiny shards stay where it is compiled.
        """
        for queues in self._unfilled:
            for queue in list(reversed(queues)) if self._waiting.neediest(math.inf) else ():
                if small := self._small_points(queue):
                    yield self._hand_out(small, math.inf, queue, now, apart=True)
                elif point := self._choose(queue):
                    yield self._hand_out(*self._served(point, queue), queue, now)
                elif not self._waiting.neediest(math.inf):
                    return

    def compiled(self, shard: Shard, compiled: Compiled, now: float) -> None:
        queue = self._queues[shard.worker.name]
        queue.started, queue.compiled = now, shard
        for point in shard.points:
            point.setup_seconds = compiled.seconds / (len(shard.points) if shard.order.apart else 1)

    def finish(self, shard: Shard, results: list[Sampled], now: float) -> list[Finished]:
        """The shots that its time limit left undone are free again."""
        worker, first = shard.worker, shard.order.shot_offset
        queue, shots = self._queues[worker.name], range(first, first + min(r.counts.shots for r in results))
        self._dequeue(shard)
        queue.started = now
        point_ids = [point.point_id for point in shard.points]
        self.retries.succeeded(point_ids, shots, worker.slot, len(shots) < shard.order.shots)
        for point, sampled in zip(shard.points, results, strict=True):
            if undone := shard.order.shots - sampled.counts.shots:
                point.taken.remove(first + sampled.counts.shots, undone)
            point.add_shard(sampled, worker.device_name)
            if point.tally.meets(self.stop_of(point)):
                self.active.pop(point, None)
                self.given_up.pop(point.point_id, None)
        are_small = first == 0 and all(
            point not in self.active and point.setup_seconds + point.tally.seconds < _SMALL_SECONDS
            for point in shard.points
        )
        queue.small_streak = (queue.small_streak + 1) * are_small
        self._review_partners(next(iter(shard.points)))
        return [
            Finished(point, first, worker, sampled, tuple(point_ids))
            for point, sampled in zip(shard.points, results, strict=True)
        ]

    def fail(self, shard: Shard, failure: Failed) -> None:
        """The worker is removed: after a CUDA error, its process is of no more use."""
        first, point_ids = next(iter(shard.points)), [point.point_id for point in shard.points]
        if failure.kind == "hang" and len(point_ids) == 1:
            self._hung_seconds[first.decoder] += self._deadline(self._queues[shard.worker.name])
        self.remove_worker(shard.worker)
        if self.retries.failed(point_ids, shard.order.shot_offset, shard.worker.slot, failure):
            self._give_up(first, failure.reason)

    def separate(self, shard: Shard, now: float) -> None:
        """Its points were refused together. From now on each goes alone, and may then fit, or be to blame."""
        self._hand_back(shard, now)
        for point in shard.points:
            point.partners, point.goes_alone = [], True
            if point.is_paired:  # its own stop rule holds again
                self.set_quota(point, point.quota)

    def reject(self, shard: Shard, reason: str, now: float) -> None:
        (point,) = shard.points
        self._hand_back(shard, now)
        self._refuse(point, reason)

    def has_larger_worker(self, worker: Worker) -> bool:
        return any(other.memory > _LARGER * worker.memory for other in self.workers)

    def keep_for_larger(self, shard: Shard, reason: str, now: float) -> None:
        """From now on the point goes only to workers with more memory."""
        (point,) = shard.points
        point.least_memory = max(point.least_memory, int(_LARGER * shard.worker.memory) + 1)
        self._too_large[point] = reason
        self._hand_back(shard, now)

    def refuse_too_large(self) -> list[PointState]:
        """Give up those that no worker can hold. For when no more workers are to be expected."""
        most = max((worker.memory for worker in self.workers), default=math.inf) if self._too_large else 0
        refused = [point for point in self._too_large if point.least_memory > most and point in self.active]
        for point in refused:
            self._refuse(point, self._too_large.pop(point))
        return refused

    def overdue(self, now: float) -> list[tuple[Shard, Failed]]:
        late = [
            queue for queue in self._queues.values() if queue.shards and now - queue.started > self._timeout
        ]
        reason = "no answer in {:.0f} s. If one shot or compiling can take that long, raise --timeout"
        return [
            (queue.shards[0], Failed(reason.format(now - queue.started), "hang"))
            for queue in late
            if now - queue.started > self._deadline(queue)
        ]

    def stop_of(self, point: PointState) -> StopRule:
        stop = (point.stop or self.stop) if point.quota is None else StopRule(max_shots=point.quota)
        return paired_stop(point, stop, self.given_up) if point.is_paired and point.partners else stop

    def _review_partners(self, point: PointState) -> None:
        """What a paired point still needs depends on the others."""
        for partner in point.partners if point.is_paired else ():
            self.set_quota(partner, partner.quota)

    def _deadline(self, queue: _Queue) -> float:
        shard = queue.shards[0]
        incidents = self.retries.incidents_at(next(iter(shard.points)).point_id, shard.order.shot_offset)
        has_hung = any(incident.failure.kind == "hang" for incident in incidents)
        return shard.deadline(self._timeout, shard.order.cold and queue.compiled is not shard, has_hung)

    def _effort(self, point: PointState) -> float:
        """A hang counts as work for all points of its decoder, so that the others go first."""
        return point.effort + self._hung_seconds[point.decoder]

    def _small_points(self, queue: _Queue) -> list[PointState]:
        """New points for one call: more as the streak goes on, up to the worker's share of what is left."""
        share = (len(self.active) + self.points_to_come) // (len(self._queues) * _QUEUE_DEPTH)
        most = min(_MOST_SMALL, 2 * queue.small_streak, share)
        if queue.small_streak < _SMALL_STREAK or most < 2:
            return []
        return self._waiting.take_while(
            lambda point: point.is_untouched and point.stop is None and not self._incidents(point), most
        )

    def _choose(self, queue: _Queue) -> PointState | None:
        """The point with the least work so far, unless one that the worker has compiled is not far ahead."""
        neediest = self._waiting.neediest(queue.worker.memory)
        if neediest is None:
            return None
        if self._incidents(neediest) and self._suits(neediest, queue):
            return neediest
        # Others may have twice its work, and what pays for compiling it. One that has had none hardly waits.
        lead = neediest.effort + _WORTH_COMPILING * neediest.setup_seconds
        most = self._effort(neediest) + (lead if neediest.effort else SHORT_SECONDS)
        warm = [
            p
            for p in queue.warm.values()
            if p in self.active
            and (self._effort(p) <= most + _WARM_SETUPS * p.setup_seconds or self._is_nearly_done(p))
        ]
        for point in [*sorted(warm, key=self._effort), neediest]:
            if self._shots_due(point) and self._suits(point, queue):
                return point
        return None

    def _is_nearly_done(self, point: PointState) -> bool:
        """What is left of it would not pay for compiling it again."""
        left = point.seconds_left(self.stop_of(point))
        return left is not None and left <= _WORTH_COMPILING * point.setup_seconds

    def _served(self, point: PointState, queue: _Queue) -> tuple[list[PointState], float]:
        """The points of the shard that this one's turn goes to, and the most shots that it may have."""
        if not self._may_share(point):
            return [point], math.inf
        for other in point.partners:  # a retry comes first, or the others would leave that point behind
            if self._incidents(other) and self._shots_due(other) and self._suits(other, queue):
                return [other], math.inf

        def joins(other: PointState) -> bool:
            if point.is_paired:
                return self._may_share(other) and self._shots_due(other) > 0
            left = other.seconds_left(self.stop_of(other)) or math.inf
            return (
                self._may_share(other)
                and self._shots_due(other) > 0
                and keep_pace(point, other, queue.worker.device_name)
                and (other.job_id in queue.warm or left > other.setup_seconds)  # or compiling gains nothing
            )

        return rearmost([other for other in point.partners if other is point or joins(other)])

    def _may_share(self, point: PointState) -> bool:
        """What has failed goes alone, so that the fault is told apart and holds up no other point."""
        if len(point.partners) < 2 or point.least_memory or self._hung_seconds[point.decoder]:
            return False
        is_unbounded = self._shard_shots and not point.rates  # it may be slow, and no time limit would tell
        return (point.is_paired or not is_unbounded) and not self._incidents(point)

    def _incidents(self, point: PointState) -> list[Incident]:
        """How the point's next shots have failed before."""
        return self.retries.incidents_at(point.point_id, point.taken.lowest_free())

    def _suits(self, point: PointState, queue: _Queue) -> bool:
        if point.least_memory > queue.worker.memory:
            return False
        incidents = self._incidents(point)
        slots = (
            (worker.slot for worker in self.workers if worker.memory >= point.least_memory)
            if incidents
            else ()
        )
        return not incidents or self.retries.is_best_for_retry(queue.worker.slot, slots, incidents)

    def _shots_due(self, point: PointState) -> int:
        """The most that its next shard may have."""
        if point not in self.active:
            return 0
        wanted = point.shots_wanted(self.stop_of(point))
        return wanted if self._shard_shots or point.shard_size else min(wanted, point.shots_trusted())

    def _size(self, point: PointState, worker: Worker, rate: float | None, sharing: int) -> int:
        """Of a shard that serves `sharing` points, at so many shots a second."""
        stop = self.stop_of(point)
        if point.shard_size:
            return min(point.shard_size(worker), self._shots_due(point))
        if self._shard_shots:
            return min(self._shard_shots, point.shots_allowed(stop))
        if rate is None:
            return self._shots_due(point)
        workers = len(self._queues)
        full = rate * min(max(workers / _SHARDS_PER_SECOND, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        # Near the end, what is left is spread so that all workers finish together.
        spread = point.shots_wanted(stop) * min(len(self.active) / sharing / workers, 1)
        shots = min(self._shots_due(point), math.ceil(min(full, max(spread, _LEAST_OF_FULL * full))))
        rest_of_group = -(point.taken.lowest_free() + shots) % point.group
        return min(shots + rest_of_group, point.shots_allowed(stop)) if rest_of_group else shots

    def _hand_out(
        self, points: list[PointState], most: float, queue: _Queue, now: float, apart: bool = False
    ) -> Shard:
        worker, first = queue.worker, points[0]
        costs = expected_costs(points, worker.device_name)
        sizes = [
            self._size(point, worker, 1 / sum(costs) if costs else None, len(points)) for point in points
        ]
        shots = int(min(most, *sizes, *(point.taken.gap_size() for point in points)))
        expected = [shots * cost for cost in costs] if costs else [_UNTIMED_SECONDS] * len(points)
        usual = math.inf if self._shard_shots else max(_TIME_LIMIT * sum(expected), SHORT_SECONDS)
        seconds = max(min(point.shard_seconds(usual, self.stop_of(point)) for point in points), 0)
        cold = any(point.job_id not in queue.warm for point in points)
        order = Order(
            first.taken.lowest_free(), shots, first.stratum, seconds, cold, bool(first.shard_size), apart
        )
        shard = Shard(worker, dict(zip(points, expected, strict=True)), order)
        if not queue.shards:
            queue.started = now
        self._refile(queue, [*queue.shards, shard])
        for point, expected_seconds in shard.points.items():
            point.taken.add(order.shot_offset, shots)
            point.shots_out += shots
            point.seconds_out += expected_seconds
            queue.warm.pop(point.job_id, None)
            queue.warm[point.job_id] = point
            self._waiting.offer(point)
        while len(queue.warm) > WARM_JOBS:
            del queue.warm[next(iter(queue.warm))]
        return shard

    def _dequeue(self, shard: Shard) -> None:
        queue = self._queues[shard.worker.name]
        assert shard in queue.shards
        self._refile(queue, [other for other in queue.shards if other is not shard])
        for point, expected_seconds in shard.points.items():
            point.shots_out -= shard.order.shots
            point.seconds_out = point.seconds_out - expected_seconds if point.shots_out else 0.0
            self._waiting.offer(point)

    def _take_back(self, shard: Shard) -> None:
        self._dequeue(shard)
        for point in shard.points:
            point.taken.remove(shard.order.shot_offset, shard.order.shots)

    def _hand_back(self, shard: Shard, now: float) -> None:
        self._take_back(shard)
        queue = self._queues[shard.worker.name]
        queue.started = now
        for point in shard.points:
            queue.warm.pop(point.job_id, None)

    def _refuse(self, point: PointState, reason: str) -> None:
        self.rejected.add(point.point_id)
        self._give_up(point, reason)

    def _refile(self, queue: _Queue, shards: list[Shard]) -> None:
        if len(queue.shards) < _QUEUE_DEPTH:
            del self._unfilled[len(queue.shards)][queue]
        if len(shards) < _QUEUE_DEPTH:
            self._unfilled[len(shards)][queue] = None
        self._shards_out += len(shards) - len(queue.shards)
        queue.shards = shards

    def _give_up(self, point: PointState, reason: str) -> None:
        if point in self.active:
            del self.active[point]
            self.given_up[point.point_id] = reason
            self._review_partners(point)

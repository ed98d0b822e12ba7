"""Decides which worker samples which shots.

Invariant: a shot is stored, out with exactly one worker, or free, and the lowest free shots go out first.
A sweep that `max_shots` ends therefore counts the same shots whatever failed on the way.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from qecsweep.scheduling.point_state import SHORT_SECONDS, PointState
from qecsweep.scheduling.retries import Incident, Retries
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.scheduling.waiting import Waiting
from qecsweep_actors.worker.job import WARM_JOBS, Compiled, Failed, Order, Sampled, Worker

TIMEOUT_SECONDS = 30.0  # that a shard may pass its time limit by
_UNLIMITED_TIMEOUTS = 10  # for compiling, and for a shard that has no time limit
_LARGER = 1.1  # cards of one size differ a little in what they report
_QUEUE_DEPTH = 2  # a worker starts its next shard without waiting for the driver
_SHARDS_PER_SECOND = 100  # about a tenth of what the driver can take


@dataclass(frozen=True, eq=False, slots=True)
class Shard:
    worker: Worker
    point: PointState
    order: Order
    expected_seconds: float

    @property
    def shot_offset(self) -> int:
        return self.order.shot_offset

    @property
    def shots(self) -> int:
        return self.order.shots


@dataclass(eq=False, slots=True)
class _Queue:
    worker: Worker
    shards: list[Shard] = field(default_factory=list)
    started: float = 0.0  # when the first of them began to compile, or to sample
    compiled: Shard | None = None  # the last for which it did
    warm: dict[str, PointState] = field(default_factory=dict)  # by job, least recently used first


class Scheduler:
    def __init__(self, stop: StopRule, shard_shots: int | None = None, timeout: float | None = None) -> None:
        self.stop = stop
        self.points: dict[str, PointState] = {}
        self.active: dict[PointState, None] = {}  # neither complete nor given up
        self.given_up: dict[str, str] = {}  # the reason, by point
        self.rejected: set[str] = set()  # those given up as bad input
        self.retries = Retries()
        self._shard_shots, self._timeout = shard_shots, timeout or TIMEOUT_SECONDS
        self._hung_seconds: defaultdict[str, float] = defaultdict(float)  # by decoder
        self._too_large: dict[PointState, str] = {}  # why a worker could not hold each
        self._queues: dict[str, _Queue] = {}
        self._with_room: list[dict[_Queue, None]] = [{} for _ in range(_QUEUE_DEPTH)]  # by length
        self._shards_out = 0
        self._waiting = Waiting(self._effort, self._room)

    @property
    def done(self) -> bool:
        return not self.active and not self._shards_out

    @property
    def workers(self) -> list[Worker]:
        return [queue.worker for queue in self._queues.values()]

    def add_point(self, point: PointState) -> None:
        self.points[point.point_id] = point
        self.set_quota(point, point.quota)

    def set_quota(self, point: PointState, quota: int | None) -> None:
        point.quota = quota
        if point.tally.meets(self.stop_of(point)):
            self.active.pop(point, None)
        elif point.point_id not in self.given_up:
            self.active[point] = None
            self._waiting.offer(point)

    def add_worker(self, worker: Worker) -> None:
        self._queues[worker.name] = queue = _Queue(worker)
        self._with_room[0][queue] = None

    def remove_worker(self, worker: Worker) -> None:
        """Its shards go to others."""
        queue = self._queues[worker.name]
        for shard in list(queue.shards):
            self._take_back(shard)
        del self._queues[worker.name], self._with_room[0][queue]

    def assign(self, now: float) -> Iterator[Shard]:
        """Idle workers come first, then those with nothing queued.

        Among them the last to finish is first, so that a point's first tiny shards stay where it is compiled.
        """
        for queues in self._with_room:
            for queue in list(reversed(queues)) if self._waiting.neediest(math.inf) else ():
                if point := self._choose(queue):
                    yield self._hand_out(point, queue, now)
                elif not self._waiting.neediest(math.inf):
                    return

    def compiled(self, shard: Shard, compiled: Compiled, now: float) -> None:
        queue = self._queues[shard.worker.name]
        queue.started, queue.compiled = now, shard
        shard.point.setup_seconds = compiled.seconds

    def finish(self, shard: Shard, sampled: Sampled, now: float) -> None:
        """The shots that its time limit left undone are free again."""
        point, shots = shard.point, range(shard.shot_offset, shard.shot_offset + sampled.counts.shots)
        self._dequeue(shard)
        if undone := shard.shots - len(shots):
            point.taken.remove(shots.stop, undone)
        self._queues[shard.worker.name].started = now
        point.tally += Tally(sampled.counts, sampled.seconds)
        point.timed_shots += len(shots)
        point.rates[shard.worker.device_name] = len(shots) / max(sampled.seconds, 1e-6)
        self.retries.succeeded(point.point_id, shots, shard.worker.slot, undone > 0)
        if point.tally.meets(self.stop_of(point)):
            self.active.pop(point, None)
            self.given_up.pop(point.point_id, None)

    def fail(self, shard: Shard, failure: Failed) -> None:
        """The worker is removed: after a CUDA error, its process is of no more use."""
        if failure.kind == "hang":
            self._hung_seconds[shard.point.decoder] += self._deadline(self._queues[shard.worker.name])
        self.remove_worker(shard.worker)
        if self.retries.failed(shard.point.point_id, shard.shot_offset, shard.worker.slot, failure):
            self._give_up(shard.point, failure.reason)

    def reject(self, shard: Shard, reason: str, now: float) -> None:
        self._hand_back(shard, now)
        self._refuse(shard.point, reason)

    def has_larger_worker(self, worker: Worker) -> bool:
        return any(other.memory > _LARGER * worker.memory for other in self.workers)

    def keep_for_larger(self, shard: Shard, reason: str, now: float) -> None:
        """From now on the point goes only to workers with more memory."""
        point = shard.point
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
        return (point.stop or self.stop) if point.quota is None else StopRule(max_shots=point.quota)

    def _deadline(self, queue: _Queue) -> float:
        """Longer at the second attempt, in case the shard was only slow."""
        shard = queue.shards[0]
        point, order = shard.point, shard.order
        incidents = self.retries.incidents_at(point.point_id, shard.shot_offset)
        is_retry = any(incident.failure.kind == "hang" for incident in incidents)
        rate = point.rates.get(shard.worker.device_name)
        if (order.cold and queue.compiled is not shard) or (math.isinf(order.seconds) and not rate):
            return (_UNLIMITED_TIMEOUTS * self._timeout + 4 * point.setup_seconds) * (8 if is_retry else 1)
        # The worker may have had to drop the job, and the last shot may begin just before the limit.
        sampling = (
            min(1.5 * order.seconds + 4 / rate, 4 * shard.shots / rate) if rate else 1.5 * order.seconds
        )
        return (self._timeout + 2 * point.setup_seconds + sampling) * (2 if is_retry else 1)

    def _effort(self, point: PointState) -> float:
        """A hang counts as work for all points of its decoder, so that the others go first."""
        return point.effort + self._hung_seconds[point.decoder]

    def _choose(self, queue: _Queue) -> PointState | None:
        """The point with the least work so far, unless one that the worker has compiled is not far ahead."""
        neediest = self._waiting.neediest(queue.worker.memory)
        if neediest is None:
            return None
        if self._incidents(neediest) and self._suits(neediest, queue):
            return neediest
        lead = neediest.effort + 10 * neediest.setup_seconds if neediest.effort else 0.1
        most = self._effort(neediest) + lead
        # A point samples for a while longer than it compiled, or a large grid would compile each one twice.
        warm = [
            point for point in queue.warm.values() if self._effort(point) <= most + 2 * point.setup_seconds
        ]
        for point in [*sorted(warm, key=self._effort), neediest]:
            if self._room(point) and self._suits(point, queue):
                return point
        return None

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

    def _room(self, point: PointState) -> int:
        if point not in self.active:
            return 0
        wanted = point.shots_wanted(self.stop_of(point))
        return wanted if self._shard_shots or point.shard_size else min(wanted, point.shots_trusted())

    def _size(self, point: PointState, worker: Worker, rate: float | None) -> int:
        stop = self.stop_of(point)
        if point.shard_size:
            return min(point.shard_size(worker), self._room(point))
        if self._shard_shots:
            return min(self._shard_shots, point.shots_wanted(StopRule(max_shots=stop.max_shots or 2**62)))
        if rate is None:
            return self._room(point)
        workers = len(self._queues)
        full = rate * min(max(workers / _SHARDS_PER_SECOND, 1), 10)
        # Near the end, what is left is spread so that all workers finish together.
        share = point.shots_wanted(stop) * min(len(self.active) / workers, 1)
        return min(self._room(point), math.ceil(min(full, max(share, full / 10))))

    def _hand_out(self, point: PointState, queue: _Queue, now: float) -> Shard:
        rate = point.rate(queue.worker.device_name)
        shot_offset, shots = point.taken.claim(self._size(point, queue.worker, rate))
        expected_seconds, job_id = shots / rate if rate else 1e-3, point.job_id
        usual = math.inf if self._shard_shots else max(2 * expected_seconds, SHORT_SECONDS)
        seconds = max(point.shard_seconds(usual, self.stop_of(point)), 0)
        cold, whole = job_id not in queue.warm, point.shard_size is not None
        order = Order(job_id, shot_offset, shots, point.stratum, seconds, cold, whole)
        shard = Shard(queue.worker, point, order, expected_seconds)
        if not queue.shards:
            queue.started = now
        self._refile(queue, [*queue.shards, shard])
        point.shots_out += shots
        point.seconds_out += expected_seconds
        queue.warm.pop(job_id, None)
        queue.warm[job_id] = point
        if len(queue.warm) > WARM_JOBS:
            del queue.warm[next(iter(queue.warm))]
        return shard

    def _dequeue(self, shard: Shard) -> None:
        queue, point = self._queues[shard.worker.name], shard.point
        assert shard in queue.shards
        self._refile(queue, [other for other in queue.shards if other is not shard])
        point.shots_out -= shard.shots
        point.seconds_out = point.seconds_out - shard.expected_seconds if point.shots_out else 0.0
        self._waiting.offer(point)

    def _take_back(self, shard: Shard) -> None:
        self._dequeue(shard)
        shard.point.taken.remove(shard.shot_offset, shard.shots)

    def _hand_back(self, shard: Shard, now: float) -> None:
        self._take_back(shard)
        queue = self._queues[shard.worker.name]
        queue.started = now
        queue.warm.pop(shard.order.job_id, None)

    def _refuse(self, point: PointState, reason: str) -> None:
        self.rejected.add(point.point_id)
        self._give_up(point, reason)

    def _refile(self, queue: _Queue, shards: list[Shard]) -> None:
        if len(queue.shards) < _QUEUE_DEPTH:
            del self._with_room[len(queue.shards)][queue]
        if len(shards) < _QUEUE_DEPTH:
            self._with_room[len(shards)][queue] = None
        self._shards_out += len(shards) - len(queue.shards)
        queue.shards = shards

    def _give_up(self, point: PointState, reason: str) -> None:
        if point in self.active:
            del self.active[point]
            self.given_up[point.point_id] = reason

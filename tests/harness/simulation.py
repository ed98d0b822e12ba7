"""A seeded cluster in simulated time, which drives the real scheduler."""

import heapq
import itertools
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime

from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep_actors.worker.job import Compiled, Failed, Sampled, Worker
from qecsweep_kernels.shots.counts import Counts

LATENCY = 0.002
OVERHEAD = 0.001  # of each shard
RESTART = 5.0


@dataclass
class Card:
    slot: str
    speed: float = 1.0
    broken: bool = False
    worker: Worker | None = None
    shards: deque = field(default_factory=deque)
    busy: bool = False


@dataclass
class Simulation:
    """Every `error_period`-th shot is an error, and every other shot is discarded."""

    scheduler: Scheduler
    cards: list[Card]
    rate: float = 1e11
    error_period: int = 10**6
    setup_seconds: float = 0.2
    seconds_between_faults: float | None = None  # of one card; a tenth of the faults are hangs
    poisoned: tuple[str, int] | None = None  # the point and the shot that raise wherever they run
    poison: str = "error"  # or "hang"
    decoding: dict[str, float] = field(default_factory=dict)  # by point, in times its sampling

    def __post_init__(self):
        self.now = 0.0
        self.useful_seconds = 0.0
        self.faults = 0
        self.stored = defaultdict(list)
        self.history = []
        self.sampled_shots = 0
        self.last_finished = {}  # by point
        self._random = random.Random(1)
        self._events = []
        self._order = itertools.count()
        self._cards = {card.slot: card for card in self.cards}

    def run(self, points):
        for point in points:
            self.scheduler.add_point(PointState(point) if isinstance(point, str) else point)
        for card in self.cards:
            self._start(card)
        self._police()
        while not self.scheduler.done:
            for shard in self.scheduler.assign(self.now):
                self._after(LATENCY, self._arrive, shard)
            self.now, _, action, arguments = heapq.heappop(self._events)
            assert self.now < 1e5, "the sweep does not end"
            action(*arguments)
        return self

    @property
    def utilisation(self):
        """The share of all cards' time that went into shots that were counted."""
        return self.useful_seconds / (self.now * len(self.cards))

    def _after(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def _start(self, card):
        if card.slot not in self.scheduler.retries.retired:
            card.worker = Worker(f"{card.slot}@{self.now}", card.slot, f"speed {card.speed}", "gpu")
            self.scheduler.add_worker(card.worker)

    def _stop(self, card):
        card.worker, card.shards, card.busy = None, deque(), False
        self._after(RESTART, self._start, card)

    def _police(self):
        for shard, failure in self.scheduler.overdue(self.now):
            self._fail(shard, failure)
        for slot in self.scheduler.retries.retired:
            if self._cards[slot].worker:
                self.scheduler.remove_worker(self._cards[slot].worker)
                self._stop(self._cards[slot])
        self._after(1, self._police)

    def _card_of(self, shard):
        card = self._cards[shard.worker.slot]
        return card if card.worker == shard.worker else None

    def _arrive(self, shard):
        if card := self._card_of(shard):
            card.shards.append(shard)
            self._begin_next(card)

    def _begin_next(self, card):
        if card.busy or not card.shards:
            return
        card.busy, shard = True, card.shards.popleft()
        setup = self.setup_seconds * shard.order.cold
        rate = self.rate * card.speed / self._random.uniform(0.9, 1.1)
        rate /= self._cost(shard)
        shots = max(1, int(min(shard.order.shots, shard.order.seconds * rate)))
        seconds = OVERHEAD + shots / rate
        if shard.order.cold:
            self._after(setup, self._compiled, shard, setup)
        lifetime = self._random.expovariate(1 / (self.seconds_between_faults or 1e30))
        if card.broken or self._is_poisoned(shard, shots):
            if card.broken or self.poison == "error":
                self._after(LATENCY, self._fail, shard, Failed("CUDARuntimeError", "error"))
        elif lifetime > setup + seconds:
            self._after(setup + seconds, self._end, shard, shots, seconds)
        elif self._random.random() < 0.9:
            self._after(lifetime + 2, self._fail, shard, Failed("ActorDiedError", "death"))

    def _is_poisoned(self, shard, shots):
        point, shot = self.poisoned or (None, 0)
        return point in [p.point_id for p in shard.points] and 0 <= shot - shard.order.shot_offset < shots

    def _cost(self, shard):
        return 1 + sum(self.decoding.get(point.point_id, 0) for point in shard.points)

    def _compiled(self, shard, seconds):
        if self._card_of(shard):
            self.scheduler.compiled(shard, Compiled(seconds), self.now)

    def _end(self, shard, shots, seconds):
        if card := self._card_of(shard):
            card.busy = False
            self._begin_next(card)
            self._after(LATENCY, self._finish, shard, shots, seconds)

    def _finish(self, shard, shots, seconds):
        if self._card_of(shard):
            start, stop = shard.order.shot_offset, shard.order.shot_offset + shots
            errors = stop // self.error_period - start // self.error_period
            counts = Counts(shots, (stop + 1) // 2 - (start + 1) // 2, errors)
            sampling, sharing = seconds / self._cost(shard), len(shard.points)
            results = []
            for name in (point.point_id for point in shard.points):
                paid = sampling * (self.decoding.get(name, 0) + 1 / sharing)
                results.append(Sampled(counts, paid, datetime.now(UTC), (), sampling * (1 - 1 / sharing)))
                self.stored[name].append((start, stop))
                self.history.append((name, shots))
                self.last_finished[name] = self.now
            self.scheduler.finish(shard, results, self.now)
            self.useful_seconds += shots / (self.rate * self._card_of(shard).speed)
            self.sampled_shots += shots

    def _fail(self, shard, failure):
        if card := self._card_of(shard):
            self.faults += 1
            self.scheduler.fail(shard, failure)
            self._stop(card)


def cards(count, speeds=(1.0,)):
    return [Card(f"gpu{index}", speeds[index % len(speeds)]) for index in range(count)]


def tile(ranges, start, stop):
    """Whether the ranges hold each shot from start to stop exactly once."""
    ranges = sorted(ranges)
    return [start, *(end for _, end in ranges)] == [*(begin for begin, _ in ranges), stop]

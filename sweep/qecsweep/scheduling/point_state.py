"""One point's shots, and how many more to ask for.

Shards are sized from finished shards only, and every shard that finishes is counted. A point's first shard
asks for all that it may need, and its time limit decides how many of those shots it gets.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally, error_goal
from qecsweep_actors.worker.job import Sampled, Stratum, Worker

_GROWTH = 64  # a shard has at most so many times the shots that have been timed
SHORT_SECONDS = 0.1  # the least time limit, and that of a point's first shard
_OVERHEAD_SECONDS = 0.01  # a shorter shard, as one that fills a small gap, cannot show that a point is slow
_MAX_SHOTS = 2**62
OVERTIME = 1.01  # so that the last shard reaches max_seconds
_UNTIMED_SLOWDOWN = 4


@dataclass(eq=False, slots=True)
class PointState:
    point_id: str
    tally: Tally = field(default_factory=Tally)
    taken: RangeSet = field(default_factory=RangeSet)  # stored or in flight
    shots_out: int = 0
    seconds_out: float = 0.0  # expected
    timed_shots: int = 0  # finished in this run
    rates: dict[str, float] = field(default_factory=dict)  # shots per second if alone, by device name
    paid_share: float = 1.0  # of the time that it would take alone, in its last shard
    setup_seconds: float = 0.0
    group: int = 1  # of shots that a worker runs together, so that no two shards should share one
    quota: int | None = None  # of shots, in place of the sweep's stop rule
    stop: StopRule | None = None  # likewise, unless there is a quota
    job_id: str = ""  # its own id, unless it is one of a job's several streams
    stratum: Stratum = None
    decoder: str = ""  # points with one decoder are likely to hang alike
    has_fast_decoder: bool = False  # known to be so before it is timed
    partners: list["PointState"] = field(default_factory=list)  # with the same shots, itself included
    is_paired: bool = False  # it waits for its partners, and stops with them
    goes_alone: bool = False  # it was refused in a shard with others
    least_memory: int = 0  # of a worker that may be able to hold it
    time_limit: Callable[[float], float] | None = None  # a method's say in a shard's, given the usual one
    shard_size: Callable[[Worker], int] | None = None  # a method's own, for shots that come in blocks

    def __post_init__(self) -> None:
        self.job_id = self.job_id or self.point_id

    @property
    def effort(self) -> float:
        return self.tally.seconds + self.seconds_out

    @property
    def is_untouched(self) -> bool:
        """Whether it has had no shots, and its first shard needs nothing special."""
        is_special = (
            self.goes_alone or self.least_memory or len(self.partners) > 1 or self.stratum is not None
        )
        return not (is_special or self.quota is not None or self.taken.edges)

    def add_shard(self, sampled: Sampled, device_name: str) -> None:
        self.tally += Tally(sampled.counts, sampled.seconds)
        self.timed_shots += sampled.counts.shots
        self.group = sampled.group
        paid = max(sampled.seconds, 1e-6)
        alone = paid + sampled.seconds_saved
        known = self.rates.get(device_name, 0) if alone < _OVERHEAD_SECONDS else 0
        self.rates[device_name], self.paid_share = max(sampled.counts.shots / alone, known), paid / alone

    def rate(self, device_name: str) -> float | None:
        """A device that has not been timed is taken to be slower than those that have."""
        if device_name in self.rates or not self.rates:
            return self.rates.get(device_name)
        return min(self.rates.values()) / _UNTIMED_SLOWDOWN

    def shots_wanted(self, stop: StopRule) -> int:
        """How many more can go out without running far past a stop rule that it has yet to meet."""
        shots, seconds = self.tally.counts.shots, self.tally.seconds
        estimates = [_MAX_SHOTS - shots, _MAX_SHOTS if stop.max_shots is None else stop.max_shots - shots]
        for hits, goal in ((self.tally.counts.errors, error_goal(stop)), (self.tally.kept, stop.max_kept)):
            if goal is not None:
                # The rate is taken high, so that the last shards fall short more often than they overshoot.
                # The further it is to go, the more a low guess would cost.
                likely_hits = hits + 1 + (3 if 4 * hits < goal else 1) * math.sqrt(hits + 1)
                estimates.append(math.ceil((goal - hits) * max(shots / likely_hits, 1)))
        if stop.max_seconds is not None and seconds:
            estimates.append(
                math.ceil(min((OVERTIME * stop.max_seconds - seconds) * shots / seconds, _MAX_SHOTS))
            )
        return max(0, min(estimates) - self.shots_out)

    def shots_allowed(self, stop: StopRule) -> int:
        """By `max_shots` alone, which no shard may pass."""
        return self.shots_wanted(StopRule(max_shots=stop.max_shots or _MAX_SHOTS))

    def shots_trusted(self) -> int:
        """The largest shard that the timings so far vouch for. Tiny ones go out one at a time."""
        if not self.timed_shots:
            return 0 if self.shots_out else _MAX_SHOTS
        shots = _GROWTH * self.timed_shots
        worth_spreading = shots >= SHORT_SECONDS * max(self.rates.values())
        return shots if worth_spreading or not self.shots_out else 0

    def shard_seconds(self, usual: float, stop: StopRule) -> float:
        """The time limit of the next shard."""
        if self.time_limit is not None:
            return self.time_limit(usual)
        if stop.max_seconds is None or math.isinf(usual):
            return usual
        return min(usual, OVERTIME * stop.max_seconds - self.effort)

    def seconds_left(self, stop: StopRule) -> float | None:
        """Of one worker. None until there is something to go by."""
        estimates = [] if stop.max_seconds is None else [max(0.0, stop.max_seconds - self.tally.seconds)]
        # Time is not turned into shots, as the first shards are slower than the rest.
        if self.rates and (progress := replace(self.tally, seconds=0).progress(stop)):
            mean_rate = sum(self.rates.values()) / len(self.rates)
            estimates.append(self.tally.counts.shots * (1 / progress - 1) * self.paid_share / mean_rate)
        return min(estimates, default=None)

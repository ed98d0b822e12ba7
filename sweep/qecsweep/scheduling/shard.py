"""A range of shots that is out with a worker, and how long the driver waits for it."""

import math
from dataclasses import dataclass

from qecsweep.scheduling.point_state import PointState
from qecsweep_actors.worker.job import Order, Worker

_UNKNOWN_TIMEOUTS = 10  # for what has no estimate: compiling, and a first shard with no time limit
_SLOWDOWN = 4  # a shot or a compilation can take so much longer than the last, as on a busy node
_RECOMPILING = 2  # times the setup, as the worker may have dropped the job to free memory
_OVERRUN = 1.5  # of a time limit, as a worker sizes its last chunk by a rate that may not hold
# A second hang gives the point up, so the second attempt waits longer, and most where it has no estimate.
_SECOND_ATTEMPT, _SECOND_UNKNOWN_ATTEMPT = 2, 8


@dataclass(frozen=True, eq=False, slots=True)
class Shard:
    worker: Worker
    points: dict[PointState, float]  # those that it serves, with the seconds that it should cost each
    order: Order

    def deadline(self, timeout: float, is_compiling: bool, has_hung: bool) -> float:
        """The seconds after which its worker counts as hung."""
        setup, order = max(point.setup_seconds for point in self.points), self.order
        rates = [point.rates.get(self.worker.device_name, 0) for point in self.points]
        if is_compiling or (math.isinf(order.seconds) and not all(rates)):
            unknown = _UNKNOWN_TIMEOUTS * timeout + _SLOWDOWN * setup
            return unknown * (_SECOND_UNKNOWN_ATTEMPT if has_hung else 1)
        sampling = _OVERRUN * order.seconds
        if all(rates):
            slow_shot = _SLOWDOWN * sum(1 / rate for rate in rates)
            # The last shot may begin just before the limit.
            sampling = min(sampling + slow_shot, order.shots * slow_shot)
        return (timeout + _RECOMPILING * setup + sampling) * (_SECOND_ATTEMPT if has_hung else 1)

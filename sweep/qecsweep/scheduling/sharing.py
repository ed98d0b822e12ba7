"""Which points one shard serves. Those that differ only in their decoders have the very same shots.

A shard that serves several samples once and scores each. Every point still keeps its own ranges and stop
rule, so sharing changes no count, and any point can go on alone from any shot.
"""

import math

from qecsweep.scheduling.point_state import PointState
from qecsweep_actors.worker.job import WARM_JOBS

_MOST_PARTNERS = WARM_JOBS // 2  # a worker must keep them all compiled
# Partners wait for the slowest. One that takes over twice as long as another spends most of that time on
# decoding, so it has little to gain from sharing, and the other has much to lose.
_MOST_SLOWDOWN = 2


class Partnerships:
    def __init__(self) -> None:
        self._newest: dict[str, list[PointState]] = {}  # by source

    def join(self, point: PointState, source_id: str) -> None:
        partners = self._newest.get(source_id)
        if partners is None or len(partners) == _MOST_PARTNERS:
            partners = self._newest[source_id] = []
        partners.append(point)
        point.partners = partners


def keep_pace(one: PointState, other: PointState, device_name: str) -> bool:
    """A decoder of unknown speed has its first shard to itself, which times it and shows most faults."""
    rates = one.rates.get(device_name, 0), other.rates.get(device_name, 0)
    if not all(rates):
        return one.has_fast_decoder and other.has_fast_decoder
    return max(rates) <= _MOST_SLOWDOWN * min(rates)


def rearmost(points: list[PointState]) -> tuple[list[PointState], float]:
    """Those whose next shot is lowest, and the shots that they lack to draw level with the next."""
    lowest, *higher = sorted({point.taken.lowest_free() for point in points})
    behind = [point for point in points if point.taken.lowest_free() == lowest]
    return behind, min(higher, default=math.inf) - lowest


def expected_costs(points: list[PointState], device_name: str) -> list[float] | None:
    """The seconds that a shot will cost each of them. None unless all have been timed."""
    shares = [point.paid_share if len(points) > 1 else 1 for point in points]
    rates = [point.rate(device_name) or 0 for point in points]
    return [share / rate for share, rate in zip(shares, rates, strict=True)] if all(rates) else None

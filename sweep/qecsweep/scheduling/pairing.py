"""The stop rule of decoders that are compared shot by shot, and so must end on the same shots."""

from collections.abc import Container

from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.stop import StopRule


def paired_stop(point: PointState, stop: StopRule, given_up: Container[str]) -> StopRule:
    """Partners go on until each has met the rule and has the others' shots. Time runs out for each alone."""
    time_limit = StopRule(max_seconds=stop.max_seconds)
    goals = [0]
    for partner in point.partners:
        if partner.point_id not in given_up and not partner.tally.meets(time_limit):
            wanted = 0 if partner.tally.meets(stop) else partner.shots_wanted(stop)
            goals.append(partner.tally.counts.shots + partner.shots_out + wanted)
    most = max(goals) if stop.max_shots is None else min(max(goals), stop.max_shots)
    return StopRule(max_shots=most, max_seconds=stop.max_seconds)

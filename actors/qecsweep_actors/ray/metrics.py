"""Prometheus metrics of a run, exported by Ray as `ray_qecsweep_*`.

They come from the driver, since actors would also count shards that are retried.
"""

import ray
from ray.util.metrics import Counter, Gauge

from qecsweep_kernels.shots.counts import Counts

NAMED_POINTS = 50  # later ones share the label "other", which bounds the number of series
_LABEL_CHARACTERS = 100

_COUNTERS = {
    "shots": "Shots attempted",
    "discards": "Shots discarded by post-selection",
    "errors": "Kept shots with a logical error",
    "retries": "Shards that failed and were handed out again",
}
_GAUGES = {
    "shots_per_second": "Shots attempted per second, over the last few shards",
    "progress": "Mean progress of the points toward their stop rule, from 0 to 1",
    "workers": "Sampling actors at work",
    "points": "Points in the sweep",
    "points_complete": "Points that have met a stop rule",
    "points_failed": "Points that were given up",
}


def metrics_address() -> str:
    """Where Prometheus finds these metrics: on the driver's node."""
    here = ray.get_runtime_context().get_node_id()
    node = next(node for node in ray.nodes() if node["NodeID"] == here)  # type: ignore[no-untyped-call]
    return f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics"


class Metrics:
    def __init__(self, sweep: str) -> None:
        self._tags = {"sweep": _ascii(sweep[:_LABEL_CHARACTERS])}
        self._named: set[str] = set()
        self._counters = {
            name: Counter(f"qecsweep_{name}", meaning, ("sweep", "point"))
            for name, meaning in _COUNTERS.items()
        }
        self._gauges = {
            name: Gauge(f"qecsweep_{name}", meaning, ("sweep",)) for name, meaning in _GAUGES.items()
        }

    def count_shard(self, point: str, counts: Counts) -> None:
        self._add(point, shots=counts.shots, discards=counts.discards, errors=counts.errors)

    def count_retry(self, point: str) -> None:
        self._add(point, retries=1)

    def set_gauges(self, **values: float) -> None:
        """Call this every few seconds: Ray drops a gauge that is not set again."""
        for name, value in values.items():
            self._gauges[name].set(float(value), self._tags)

    def _add(self, point: str, **amounts: int) -> None:
        if len(self._named) < NAMED_POINTS:
            self._named.add(point)
        label = _ascii(point[-_LABEL_CHARACTERS:]) if point in self._named else "other"
        tags = {**self._tags, "point": label}
        for name, amount in amounts.items():
            if amount:  # Ray refuses 0
                self._counters[name].inc(float(amount), tags)


def _ascii(text: str) -> str:
    """Ray refuses any other label."""
    return text.encode("ascii", "backslashreplace").decode()

"""Prometheus metrics of a run, exported by Ray as `ray_qecsweep_*`.

They come from the driver, since actors would also count shards that are retried.
"""

from collections import Counter
from typing import Any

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
    import ray

    here = ray.get_runtime_context().get_node_id()
    node = next(node for node in ray.nodes() if node["NodeID"] == here)  # type: ignore[no-untyped-call]
    return f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics"


class Metrics:
    """It counts from the start, and needs Ray only once it is connected."""

    def __init__(self, sweep: str) -> None:
        self._tags = {"sweep": _ascii(sweep[:_LABEL_CHARACTERS])}
        self._named: set[str] = set()
        self._unsent: Counter[tuple[str, str | None]] = Counter()  # by metric and point
        self._metrics: dict[str, Any] = {}

    def connect(self) -> None:
        from ray.util import metrics

        self._metrics = {
            name: kind(f"qecsweep_{name}", meaning, labels)
            for kind, meanings, labels in (
                (metrics.Counter, _COUNTERS, ("sweep", "point")),
                (metrics.Gauge, _GAUGES, ("sweep",)),
            )
            for name, meaning in meanings.items()
        }

    def count_shard(self, point: str, counts: Counts) -> None:
        self._add(point, shots=counts.shots, discards=counts.discards, errors=counts.errors)

    def count_retry(self, point: str) -> None:
        self._add(point, retries=1)

    def export(self, **gauges: float) -> None:
        """Call this every few seconds: Ray drops a gauge that is not set again."""
        if not self._metrics:
            return
        for name, value in gauges.items():
            self._metrics[name].set(float(value), self._tags)
        for (name, point), amount in (+self._unsent).items():  # Ray refuses 0
            label = "other" if point is None else _ascii(point[-_LABEL_CHARACTERS:])
            self._metrics[name].inc(float(amount), {**self._tags, "point": label})
        self._unsent.clear()

    def _add(self, point: str, **amounts: int) -> None:
        if len(self._named) < NAMED_POINTS:
            self._named.add(point)
        for name, amount in amounts.items():
            self._unsent[name, point if point in self._named else None] += amount


def _ascii(text: str) -> str:
    """Ray refuses any other label."""
    return text.encode("ascii", "backslashreplace").decode()

"""The pseudo-threshold: the strength p at which one code fails as often as its qubits would unencoded.

Each of k bare qubits fails with p in whatever the unit is, a shot or a round. The logarithm of the ratio of
the two rates is interpolated in log p.
"""

from typing import Any

import numpy as np

from qecsweep.analysis.samples import Samples, inside
from qecsweep.statistics.intervals import Floats, exact_interval

_BEND = 2  # times the gap between a line and a parabola, which is about the line's own error


def pseudo_thresholds(samples: Samples) -> list[dict[str, Any]]:
    """For each size whose curve rises through the bare rate. An end that the grid leaves open is None."""
    samples = samples[(samples.x > 0) & (samples.x < 1) & (samples.kept >= 1)]
    found = ((size, _of_curve(samples[samples.size == size])) for size in samples.sizes().tolist())
    return [{"size": size, **result} for size, result in found if result]


def _of_curve(curve: Samples) -> dict[str, float | None] | None:
    x, firsts = np.unique(np.log(curve.x), return_index=True)
    if len(x) < 2 or curve.has_rivals():
        return None
    bare = -np.expm1(np.log1p(-curve.x) * (1 if curve.unit.per_observable else curve.observables))
    kept = curve.kept.clip(max=2.0**62)
    rates = curve.errors / curve.kept, *exact_interval(curve.errors.round(), kept.round())
    y, least, most = (np.log(inside(curve.to_unit(rate + curve.floor)) / bare)[firsts] for rate in rates)
    is_measured = curve.errors[firsts] > 0
    if not len(gaps := np.flatnonzero((y[:-1] < 0) & (y[1:] >= 0) & is_measured[:-1] & is_measured[1:])):
        return None
    gap = int(gaps[0])
    middle = _root(x, y, gap)
    triples = [slice(at, at + 3) for at in (gap - 1, gap) if at >= 0 and is_measured[at : at + 3].sum() == 3]
    slope = (y[gap + 1] - y[gap]) / (x[gap + 1] - x[gap])
    bends = [abs(np.polynomial.Polynomial.fit(x[own], y[own], 2)(middle)) / slope for own in triples]
    slack = _BEND * max(bends, default=np.inf)
    below, above = np.flatnonzero(most[: gap + 1] < 0), gap + 1 + np.flatnonzero(least[gap + 1 :] >= 0)
    # The crossing is past the last point that is clearly below, and short of the first that is clearly above.
    low = max(_root(x, most, below[-1]) - slack, x[below[-1]]) if len(below) else None
    high = min(_root(x, least, above[0] - 1) + slack, x[above[0]]) if len(above) else None
    ends = {"threshold": middle, "low": low, "high": high}
    return {name: None if end is None else float(np.exp(end)) for name, end in ends.items()}


def _root(x: Floats, y: Floats, gap: int) -> float:
    return float(x[gap] - y[gap] * (x[gap + 1] - x[gap]) / (y[gap + 1] - y[gap]))

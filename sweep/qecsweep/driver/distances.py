"""The distances of the points that `check` shows, as far as a few seconds allow."""

import time
from collections.abc import Hashable, Sequence

from qecsweep.points.point import Point
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.distance.circuits import lightest_of
from qecsweep_kernels.sampler.compiler.sharing import shape_of

SECONDS = 10.0  # after which no further search begins
MOST_DETECTORS = 20_000
_EFFORT = 0.25
_SKIPPED = "not searched"


def distance_texts(points: Sequence[Point]) -> list[str]:
    """Such as "5" or "at most 10". Empty where a point has no distance, as without noise."""
    deadline, known, texts = time.monotonic() + SECONDS, dict[Hashable, str](), []
    for point in points:
        # Circuits that differ only in their probabilities have one distance, unless one of those is 0.
        key = _faults_of(point), point.task.observables
        if key not in known:
            is_small = contents_of(point.task.circuit).num_detectors <= MOST_DETECTORS
            known[key] = _text(point) if is_small and time.monotonic() < deadline else _SKIPPED
        texts.append(known[key])
    return texts


def _faults_of(point: Point) -> Hashable:
    circuit = point.task.circuit
    return shape_of(circuit), tuple(bool(arg) for each in written(circuit) for arg in each.args)


def _text(point: Point) -> str:
    try:
        found = lightest_of(point.source.own_model() or point.task.circuit, point.task.observables, _EFFORT)
    except InputError:
        return ""
    return f"{'' if found.is_exact else 'at most '}{len(found.errors)}" if found else ""

"""`budget = true`: beside each point, two more for each kind of noise, with that kind weaker and stronger."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from qecsweep.columns import VARIED_KIND, VARIED_SCALE
from qecsweep.inputs.values import Parameters, check_points, number
from qecsweep.noise.kinds import kinds_in, scale_kind
from qecsweep.points.point import Label
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.errors import located
from qecsweep_kernels.estimators.scoring.sources import PointSource

SCALES = (0.8, 1.25)


def with_variants(labels: Sequence[Label], source_of: Callable[[Label], PointSource]) -> Iterator[Label]:
    count = 0
    for label in labels:
        with located(label):
            kinds = kinds_in(source_of(label).task.circuit)
        count += 1 + len(kinds) * len(SCALES)
        with located("noise.budget"):
            check_points({"points and their variants": count})
        yield label
        for kind in kinds:
            for scale in SCALES:
                yield replace(label, parameters={**label.parameters, VARIED_KIND: kind, VARIED_SCALE: scale})


def budget_variants(circuit: Circuit) -> Iterator[Circuit]:
    return (scale_kind(circuit, kind, scale) for kind in kinds_in(circuit) for scale in SCALES)


def varied(circuit: Circuit, parameters: Parameters) -> Circuit:
    if VARIED_KIND not in parameters:
        return circuit
    return scale_kind(circuit, str(parameters[VARIED_KIND]), number(parameters[VARIED_SCALE]))

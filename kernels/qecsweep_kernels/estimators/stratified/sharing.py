"""Which points can take their estimates from one set of shots."""

import json
import math
from collections.abc import Hashable

from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.estimators.stratified.faults import Faults
from qecsweep_kernels.sampler.compiler.sharing import without_probabilities

_LEAST_EFFECTIVE_SHARE = 0.5
_HEAVIEST_SHOT = 16  # an interval must allow for one more such shot, so it would widen them


def sharing_key(task: Task, decoder: DecoderSpec, faults: Faults) -> Hashable | None:
    """Equal for points that differ only in the rates of counted faults. None if the decoder follows those."""
    if decoder.decodes and decoder.model is None:
        return None
    settings = task.postselect, task.observables, task.reference, task.precision
    return (
        circuit_digest(without_probabilities(task.circuit)),
        settings,
        json.dumps(decoder.identity(), sort_keys=True),
        faults.layout,
    )


def can_serve(sampled: Faults, point: Faults) -> bool:
    """Decided at a number of faults well above what the point's shots usually have."""
    faults = point.mean + 3 * math.sqrt(point.mean) + 4
    heaviest = point.ratios_to(sampled).max()
    is_effective = point.mean_square_ratio(sampled) <= _LEAST_EFFECTIVE_SHARE ** (-1 / faults)
    return bool(is_effective and heaviest <= _HEAVIEST_SHOT ** (1 / faults))

"""For how many passes a leaked or lost qubit stays out, which a stream's decoder must look across.

A herald tells of faults that long before it, and makes a chain of likely errors that long. An absence that no
herald reports is only a little more noise, however long it lasts.
"""

import math

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.long_loop import LongLoop
from qecsweep_kernels.circuit.relaxation import with_state_noise_twirled
from qecsweep_kernels.decoders.models.exposure import Exposure
from qecsweep_kernels.errors import CircuitError

_LEAST_PASSES = 2  # to the herald of the next pass
_MOST_PASSES = 400
_LONGER = 0.02  # the share of absences that last longer still


def absence_passes(loop: LongLoop, reads_heralds: bool) -> int:
    """0 without leakage or loss. Raises CircuitError if no model of a bounded length stands for the whole."""
    if not has_leakage(loop.sample):
        return 0
    if not reads_heralds:
        return _LEAST_PASSES
    last = contents_of(loop.before).num_measurements + (loop.sample_passes - 1) * loop.records_per_pass
    exposure = Exposure(with_state_noise_twirled(loop.sample))
    stay = exposure.longest_stay(range(last - loop.records_per_pass, last))
    if stay is None or stay.chance**_LEAST_PASSES <= _LONGER:
        return _LEAST_PASSES
    if stay.chance**_MOST_PASSES > _LONGER:
        raise CircuitError(
            f"qubit {stay.qubit} may leave here, and then returns with a chance of {1 - stay.chance:.2g} in "
            f"each pass of the loop. So long a circuit is a stream, whose windows hold a heralded absence "
            f"only if that is {1 - _LONGER ** (1 / _MOST_PASSES):.2g} or more. Bring the qubit back in the "
            "loop, turn its heralds off, or use fewer rounds.",
            stay.line,
        )
    return math.ceil(math.log(_LONGER, stay.chance))

"""Refusing noise for which frames do not serve and the core would be too large."""

from collections.abc import Iterator
from contextlib import contextmanager

from qecsweep_kernels.circuit.contents import rotates
from qecsweep_kernels.circuit.gates import DAMPING
from qecsweep_kernels.circuit.model import Circuit, Instruction, unrolled, written
from qecsweep_kernels.circuit.relaxation import depends_on_state, twirl_of
from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.sampler.compiler.stages import check_not_hopeless
from qecsweep_kernels.sampler.runner import MAX_WIDTH

_FIRST_OPENING = 1000  # rotations
_FEW_ROTATIONS = 3000  # The compiler tries further orders for such a circuit, and is quick.


def check_opening_fits(circuit: Circuit) -> None:
    """A large code is too wide within its first rounds, and compiling all of them would take minutes."""
    steps = list(unrolled(circuit))
    turns, size = [at for at, step in enumerate(steps) if rotates(step)], _FIRST_OPENING
    while max(2 * size, _FEW_ROTATIONS) < len(turns):
        check_not_hopeless(tuple(steps[: turns[size]]), MAX_WIDTH)
        size *= 2


@contextmanager
def naming_the_twirl(circuit: Circuit, obstacle: CircuitError | None) -> Iterator[None]:
    """Around compiling its gadgets. `obstacle` is what keeps frames from the circuit."""
    try:
        yield
    except CircuitError as error:
        channels = [*filter(depends_on_state, written(circuit))]
        if not (channels and obstacle):
            raise
        channel = min(channels, key=lambda each: (each.line != obstacle.line, each.name not in DAMPING))
        raise CircuitError(
            f"{channel.name} cannot be sampled exactly here. Frames do not serve, as at line {obstacle.line} "
            f"{obstacle.reason}. Nor does a state vector, as at line {error.line} "
            f"{error.reason.partition('. ')[0]}. The Pauli twirl always runs, which for this line is "
            f"{_spelled(twirl_of(channel))}.",
            channel.line,
        ) from None


def _spelled(channel: Instruction) -> str:
    return f"{channel.name}({', '.join(f'{arg:.6g}' for arg in channel.args)})"

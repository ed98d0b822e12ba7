"""Refusing a circuit that would be too large with its loops written out, without writing them out."""

from collections.abc import Iterator

from qecsweep_kernels.circuit.contents import rotates
from qecsweep_kernels.circuit.gates import GATES, Takes
from qecsweep_kernels.circuit.limits import MAX_CORE_OPERATIONS, MAX_PASSES, MAX_UNROLLED_SIZE
from qecsweep_kernels.circuit.long_loop import LongLoop
from qecsweep_kernels.circuit.model import Circuit, Instruction, Product, Repeat
from qecsweep_kernels.circuit.once import once_per_circuit
from qecsweep_kernels.errors import CircuitError


def check_size(circuit: Circuit) -> None:
    """It must be short enough to write out, or to stream."""
    long_loop(circuit)


def refuse_stream(circuit: Circuit, needed_by: str) -> None:
    """For what writes the loops out. It is named, as the circuit itself may be one that can be sampled."""
    if loop := long_loop(circuit):
        raise CircuitError(
            f"{needed_by} needs this loop written out, which passes the limit of {MAX_UNROLLED_SIZE:,} "
            "instructions and targets. Use fewer rounds. A longer circuit is a stream, which is only "
            "decoded for counts by direct sampling.",
            loop.loop.line,
        )


def long_loop(circuit: Circuit) -> LongLoop | None:
    """None for a circuit that can be written out."""
    try:
        check_unrolled(circuit)
    except CircuitError:
        if not (loop := LongLoop.of(circuit)):
            raise
        if loop.count > MAX_PASSES:
            raise CircuitError(
                f"the limit is {MAX_PASSES:,} passes. Use fewer rounds.", loop.loop.line
            ) from None
        loop.check_lookbacks()
        check_unrolled(loop.sample)
        return loop
    return None


@once_per_circuit
def check_unrolled(circuit: Circuit) -> None:
    """For all that writes its loops out."""
    size = rotations = 0
    for item, passes in _with_passes(circuit, 1):
        size += passes * _size(item)
        rotations += passes * _rotations(item)
        for count, limit, what in (
            (size, MAX_UNROLLED_SIZE, "instructions and targets"),
            (rotations, MAX_CORE_OPERATIONS, "rotations"),
        ):
            if count > limit:
                raise CircuitError(
                    f"with its loops written out, the circuit passes the limit of {limit:,} {what} here. "
                    "Use fewer rounds. Only a Clifford circuit with one long loop may be longer, for counts "
                    "by direct sampling.",
                    item.line,
                )


def _with_passes(circuit: Circuit, passes: int) -> Iterator[tuple[Instruction | Repeat, int]]:
    for item in circuit:
        if isinstance(item, Repeat):
            yield item, passes * item.count
            yield from _with_passes(item.body, passes * item.count)
        else:
            yield item, passes


def _size(item: Instruction | Repeat) -> int:
    if isinstance(item, Repeat):
        return 1
    if GATES[item.name].takes is Takes.QUBITS:
        return 1 + len(item.targets)
    return 1 + sum(1 + len(target.factors) if isinstance(target, Product) else 1 for target in item.targets)


def _rotations(item: Instruction | Repeat) -> int:
    """Those by whole quarter turns are Clifford gates."""
    if isinstance(item, Repeat) or not rotates(item) or (item.args and not any(a % 0.5 for a in item.args)):
        return 0
    return len(item.targets) // GATES[item.name].arity

"""Which detectors discard a shot."""

from collections.abc import Mapping

from qecsweep.inputs.expression import Expression
from qecsweep_kernels.circuit.contents import contents_of, detector_coordinates
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.errors import InputError, located

WORDS = ("all", "none")


def postselected_detectors(
    rule: str | list[int], circuit: Circuit, parameters: Mapping[str, object] = {}
) -> tuple[int, ...]:
    """The indices, sorted, with those of DISCARD. An expression sees `index`, `coords` and the parameters."""
    counted = contents_of(circuit)
    with located("postselect"):
        if rule not in ("none", []):
            refuse_stream(circuit, "Post-selection")
        if not isinstance(rule, str):
            chosen = checked_indices(rule, counted.num_detectors, "detector")
        elif rule.lower() in WORDS:
            chosen = list(range(counted.num_detectors if rule.lower() == "all" else 0))
        else:
            chosen = _matching(Expression(rule), circuit, parameters)
    return tuple(sorted({*chosen, *counted.discard_detectors}))


def postselected_observables(indices: list[int], task: Task) -> tuple[int, ...]:
    """Sorted. A wrong prediction of one of them discards the shot."""
    if not indices:
        return ()
    counted = contents_of(task.circuit)
    with located("postselect_observables"):
        chosen = checked_indices(indices, counted.num_observables, "observable")
        if (
            set(chosen).issuperset(task.observables or range(counted.num_observables))
            and not counted.num_exp_vals
        ):
            raise InputError("These are all that count as errors, so no kept shot can fail. Leave one out.")
    return tuple(chosen)


def checked_indices(indices: list[int], count: int, noun: str) -> list[int]:
    if len(indices) == count > len(set(indices)) and set(indices) <= {0, 1}:
        raise InputError(f"Give a list of {noun} indices, not a mask with an entry for each {noun}.")
    for index in indices:
        if index >= count:
            raise InputError(f"There is no {noun} {index}: the circuit has {count}, numbered from 0.")
    return sorted(set(indices))


def _matching(condition: Expression, circuit: Circuit, parameters: Mapping[str, object]) -> list[int]:
    if not condition.names & {"index", "coords"}:
        raise InputError(
            f'{condition.text!r} is not "all", "none", a list of indices or a condition on index and coords.'
        )
    return [
        index
        for index, coords in enumerate(detector_coordinates(circuit))
        if condition.holds({**parameters, "index": index, "coords": list(coords)})
    ]

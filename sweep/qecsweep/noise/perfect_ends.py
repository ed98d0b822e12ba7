"""The MPP that stand for a perfect preparation or readout, at the two ends of a circuit.

Many circuits begin and end by measuring a code's stabilizers and logical operators all at once, which no
device does. Others, such as Floquet codes, do their real work with MPP, and that must get its noise.
"""

from dataclasses import replace
from itertools import takewhile

from qecsweep.noise.add_noise import NOISELESS_TAG
from qecsweep.noise.joint_measurement import Factors, JointMeasurement
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.model import Circuit, Instruction, Product, Repeat, written

NOISY_TAG = "noisy"


def with_perfect_ends(circuit: Circuit) -> Circuit:
    """Tags them as noiseless."""
    opening = _joint_measurement(circuit)
    rest = circuit[max(opening, default=0) :]
    closing = _joint_measurement(rest[::-1])
    between = set(_products(rest[: len(rest) - max(closing, default=0)]))
    start, end = (
        max((length for length, products in moments.items() if _is_perfect(products, between)), default=0)
        for moments in (opening, closing)
    )
    return tuple(
        item
        if isinstance(item, Repeat) or start <= at < len(circuit) - end
        else replace(item, tag=NOISELESS_TAG)
        for at, item in enumerate(circuit)
    )


def _is_perfect(moment: list[Factors], measured_between: set[Factors]) -> bool:
    qubits = [qubit for product in moment for qubit, _ in product]
    is_device_layer = len(qubits) == len(set(qubits)) and all(len(product) <= 2 for product in moment)
    return not is_device_layer and not measured_between.issuperset(moment)


def _joint_measurement(circuit: Circuit) -> dict[int, list[Factors]]:
    """As many of the leading moments as could be one measurement."""
    joint = JointMeasurement()
    return dict(takewhile(lambda moment: all(map(joint.add, moment[1])), _leading_moments(circuit).items()))


def _leading_moments(circuit: Circuit) -> dict[int, list[Factors]]:
    """The products of each moment of MPP alone, by the number of instructions up to its last MPP."""
    moments: dict[int, list[Factors]] = {}
    last = 0
    for length, item in enumerate(circuit, start=1):
        if isinstance(item, Repeat):
            break
        if _may_be_perfect(item):
            moments[length] = moments.pop(last, [])
            moments[last := length] += _products((item,))
        elif item.name == "TICK":
            last = 0
        elif GATES[item.name].kind is not Kind.ANNOTATION:
            break
    return moments


def _may_be_perfect(instruction: Instruction) -> bool:
    return instruction.name == "MPP" and instruction.tag != NOISY_TAG and not any(instruction.args)


def _products(circuit: Circuit) -> list[Factors]:
    targets = (target for each in written(circuit) if each.name == "MPP" for target in each.targets)
    return [target.factors for target in targets if isinstance(target, Product)]

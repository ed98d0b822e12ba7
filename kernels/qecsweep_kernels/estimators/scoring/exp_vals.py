"""Correcting expectation values by a decoder's prediction, and scoring them against their noiseless ones."""

import itertools
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qecsweep_kernels.circuit.contents import exp_val_frames
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.model import Circuit, Product, unrolled
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.sampler.compiler.signature import OutputColumns
from qecsweep_kernels.sampler.compiler.signature_table import SignatureTable
from qecsweep_kernels.sampler.noiseless_values import noiseless_values
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.tables.flips import Flips
from qecsweep_kernels.shots.bits import bit_column, from_words
from qecsweep_kernels.shots.records import DeviceArray

_ROUNDING = {"double": 1e-13, "single": 1e-5}  # a smaller difference between values counts as none


@dataclass(frozen=True, slots=True)
class ExpValRule:
    # By value, the observable of the decoder's model whose predicted flip negates it.
    correctors: Mapping[int, int] = field(default_factory=dict)
    noiseless: Mapping[int, float] = field(default_factory=dict)  # of the values that are scored
    qubits: tuple[tuple[int, ...], ...] = ()  # those values, as the axes of one logical qubit each
    rounding: float = 0.0

    @property
    def scored_correctors(self) -> tuple[int, ...]:
        return tuple(
            sorted(
                {self.correctors[v] for v, sign in self.noiseless.items() if sign and v in self.correctors}
            )
        )

    def corrected(self, values: DeviceArray, predictions: DeviceArray, xp: Any) -> DeviceArray:
        """Transposed, so that each value lies along memory and its sum is pairwise."""
        by_value = values.T.copy()
        for value, observable in self.correctors.items():
            is_flipped = bit_column(predictions, observable) != 0
            by_value[value] = xp.where(is_flipped, 0.0 - by_value[value], by_value[value])
        return by_value

    def wrong(self, by_value: DeviceArray, draw_numbers: DeviceArray, xp: Any) -> DeviceArray:
        """Each shot is wrong with the chance of its infidelity, in the logical qubit that has most."""
        chances = xp.zeros(by_value.shape[1])
        for axes in self.qubits:
            expected = xp.asarray([self.noiseless[value] for value in axes])[:, None]
            chances = xp.maximum(chances, self._infidelity(by_value[list(axes)], expected, xp))
        return uniform_draws(draw_numbers) < chances

    def _infidelity(self, found: DeviceArray, expected: DeviceArray, xp: Any) -> DeviceArray:
        """A quarter of the squared distance of two Bloch vectors.

        One more axis holds what the values leave of each vector's length. Its sign is that which brings the
        state nearest to the expected one, or to the opposite one if the values are nearer to that.
        """

        def rest(vectors: DeviceArray) -> DeviceArray:
            missing = 1 - (vectors * vectors).sum(axis=0)
            return xp.sqrt(missing * (missing > self.rounding))

        side = xp.where((found * expected).sum(axis=0) < 0, -1, 1)
        shares = (((found - expected) ** 2).sum(axis=0) + (side * rest(found) - rest(expected)) ** 2) / 4
        differs = (xp.abs(found - expected) > self.rounding).any(axis=0)
        return xp.where(shares > 1 - self.rounding, 1.0, shares * differs)


def uniform_draws(numbers: DeviceArray) -> DeviceArray:
    """SplitMix64's output at each of these places, in [0, 1)."""
    mixed = numbers * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(multiplier)
    return ((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


def exp_val_rule(spec: DecoderSpec, program: Program) -> ExpValRule:
    if not program.contents.num_exp_vals:
        return ExpValRule()
    correctors = _correctors(spec, program) if spec.decodes else {}
    if not spec.scores_exp_vals:
        return ExpValRule(correctors)
    noiseless = {i: value for i, value in enumerate(noiseless_values(program.task)) if value is not None}
    qubits = [
        axes for axes in _logical_qubits(program.task.circuit, noiseless) if any(map(noiseless.get, axes))
    ]
    if not qubits:
        raise InputError(
            "score: Without noise every EXP_VAL is 0 or random, so none has a right sign. If its sign "
            "depends on measurements, gather them in an observable k, and write EXP_VAL(k)."
        )
    for value in (
        value for value, sign in noiseless.items() if sign and spec.decodes and value not in correctors
    ):
        raise InputError(f"score: {_uncorrected(value, program)}")
    scored = {value: noiseless[value] for axes in qubits for value in axes}
    return ExpValRule(correctors, scored, tuple(map(tuple, qubits)), _ROUNDING[program.task.precision])


def _logical_qubits(circuit: Circuit, values: Container[int]) -> Iterator[list[int]]:
    """The values in groups whose products anticommute in pairs, and are taken of one state."""
    groups: list[dict[int, Product]] = []
    numbers = itertools.count()
    for instruction in unrolled(circuit):
        if instruction.name == "EXP_VAL":
            for product in instruction.targets:
                assert isinstance(product, Product)
                if (value := next(numbers)) in values:
                    fitting = (
                        group for group in groups if all(_anticommute(product, p) for p in group.values())
                    )
                    if (group := next(fitting, None)) is None:
                        groups.append(group := {})
                    group[value] = product
        elif GATES[instruction.name].kind is not Kind.ANNOTATION:
            yield from map(list, groups)
            groups = []
    yield from map(list, groups)


def _anticommute(one: Product, other: Product) -> bool:
    letters = dict(one.factors)
    return sum(letters.get(qubit, letter) != letter for qubit, letter in other.factors) % 2 == 1


def exp_val_warnings(spec: DecoderSpec, program: Program) -> Iterator[tuple[str, str]]:
    rule, values = exp_val_rule(spec, program), range(program.contents.num_exp_vals)
    for value in (value for value in values if spec.decodes and value not in rule.correctors):
        yield "uncorrected", _uncorrected(value, program)
    if spec.scores_exp_vals and (left_out := [value for value in values if value not in rule.noiseless]):
        yield (
            "unscored",
            f"EXP_VAL {', '.join(map(str, left_out[:12]))}{' and more' * (len(left_out) > 12)} (counted from "
            "0) is 0 or random without noise, and so is not scored. If its sign depends on measurements, "
            "gather them in an observable k, and write EXP_VAL(k).",
        )


def _uncorrected(value: int, program: Program) -> str:
    return (
        f"The decoder does not correct EXP_VAL {value} (counted from 0), as no observable of decoder_model "
        "flips with it. Write EXP_VAL(k) to name one, or give the model one more observable for each of the "
        f"{program.contents.num_exp_vals} values."
    )


def _correctors(spec: DecoderSpec, program: Program) -> dict[int, int]:
    observables, circuit = program.contents.num_observables, program.task.circuit
    if spec.error_model(circuit).num_observables > observables:
        return {value: observables + value for value in range(program.contents.num_exp_vals)}
    framed = {value: frame for value, frame in enumerate(exp_val_frames(circuit)) if frame is not None}
    return _twins(program) | framed


def _twins(program: Program) -> dict[int, int]:
    """For each value, an observable that exactly the same faults flip, if there is one."""
    compiled, columns = program.compiled, OutputColumns.of(program.compiled.contents)
    # The mechanisms are known only up to the gauge, so that must agree too.
    gauge = SignatureTable.of(list(compiled.core.gauge), compiled.core.live_signs)
    outputs = [frozenset([column]) for column in range(columns.first_observable, columns.first_measurement)]
    words = Flips(SignatureTable.stacked([gauge, compiled.mechanisms.signatures])).parities(outputs)
    flips = [column.tobytes() for column in from_words(words, len(outputs), False, np).T]
    observables, values = flips[: program.contents.num_observables], flips[program.contents.num_observables :]
    return {
        value: observables.index(flipped) for value, flipped in enumerate(values) if flipped in observables
    }

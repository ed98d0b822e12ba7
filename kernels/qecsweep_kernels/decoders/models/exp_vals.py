"""Each expectation value as one more observable of a model, so that a decoder predicts its flips."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import stim

from qecsweep_kernels.circuit.contents import contents_of, exp_val_frames, records_appended, rotates
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.model import (
    Circuit,
    Instruction,
    Product,
    Record,
    Repeat,
    Target,
    rewritten,
    unrolled,
    written,
)
from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.decoders.models.twirl import clifford_proxy, renumbered

_TRIAL_SHOTS = 128  # a random observable is the same in all with a chance of 2^-127
_COLLAPSING = (Kind.MEASURE, Kind.MEASURE_RESET, Kind.RESET)


@lru_cache(maxsize=1)
def with_exp_vals_observed(circuit: Circuit, is_sampled: bool) -> Circuit:
    """Value i becomes observable n + i, after the circuit's n. The result serves as a model only.

    A product that is random in the Clifford stand-in is followed back only as far as the first measurement
    or reset that does not commute with it. A frame that is random is left empty.
    """
    first, frames = contents_of(circuit).num_observables, exp_val_frames(circuit)
    observed = tuple(_Observer(first, frames).block(renumbered(circuit)))
    if random := _random_observables(observed):
        steps = [site for step in unrolled(observed) for site in _by_site(step)]
        for observable in sorted(index for index in random if index >= first):
            steps = _cut(steps, observable, is_sampled)
        observed = tuple(steps)
        random = {index for index in _random_observables(observed) if index >= first or index in frames}
    return rewritten(observed, lambda i: [replace(i, targets=()) if _observable(i) in random else i])


class _Observer:
    def __init__(self, first: int, frames: Sequence[int | None]) -> None:
        self._first, self._frames, self._done = first, frames, 0

    def block(self, circuit: Circuit) -> Iterator[Instruction | Repeat]:
        for item in circuit:
            if isinstance(item, Instruction):
                yield from self._instruction(item)
            elif any(instruction.name == "EXP_VAL" for instruction in written(item.body)):
                yield from self.block(item.body * item.count)
            else:
                yield replace(item, body=tuple(self.block(item.body)))

    def _instruction(self, instruction: Instruction) -> Iterator[Instruction]:
        if instruction.name == "EXP_VAL":
            for product in instruction.targets:
                assert isinstance(product, Product)
                yield _include(self._first + self._done, _singly(product.factors))
                self._done += 1
            return
        yield instruction
        if (observable := _observable(instruction)) is not None:
            records = [target for target in instruction.targets if isinstance(target, Record)]
            for value in range(self._done, len(self._frames)):
                if self._frames[value] == observable:
                    yield _include(self._first + value, records)


def _by_site(step: Instruction) -> list[Instruction]:
    gate = GATES[step.name]
    if gate.kind not in _COLLAPSING:
        return [step]
    return [replace(step, targets=site) for site in groups(step.targets, gate.arity)]


def _cut(steps: list[Instruction], observable: int, is_sampled: bool) -> list[Instruction]:
    end = max(place for place, step in enumerate(steps) if _observable(step) == observable)
    starts = [0, *(p + 1 for p, step in enumerate(steps[:end]) if GATES[step.name].kind in _COLLAPSING)]
    regions = _regions(steps[: end + 1], starts, observable)
    tick = next(
        (
            tick
            for tick in sorted(regions)[::-1]
            if tick and _disturbs(steps[starts[tick] - 1], regions[tick])
        ),
        0,
    )
    start, region = starts[tick], regions.get(tick, stim.PauliString())
    # With only Clifford gates since then, the sampled value is 0 or has a random sign, whatever the errors.
    if is_sampled and not any(map(rotates, steps[start:end])):
        return steps
    factors = [(qubit, "IXYZ"[region[qubit]]) for qubit in region.pauli_indices()]
    earlier = [step for step in steps[:start] if _observable(step) != observable]
    return [*earlier, _include(observable, _singly(factors)), *steps[start:]]


def _regions(steps: list[Instruction], starts: list[int], observable: int) -> dict[int, stim.PauliString]:
    """By index in `starts`, what the observable is sensitive to just before that step."""
    ticked, is_start = [], set(starts)
    for place, step in enumerate(steps):
        ticked += [Instruction("TICK")] * (place in is_start) + [step] * (step.name != "TICK")
    # The whole circuit's qubits, so that the stand-in keeps their numbers.
    qubits = Instruction("I", (), tuple(range(max(contents_of(tuple(steps)).qubits) + 1)))
    target = stim.target_logical_observable_id(observable)
    found = _noiseless((qubits, *ticked)).detecting_regions(
        targets=[target], ignore_anticommutation_errors=True
    )
    return dict(found.get(target, {}))


def _disturbs(collapse: Instruction, region: stim.PauliString) -> bool:
    if collapse.name == "MPAD":
        return False
    if isinstance(collapse.targets[0], Product):
        factors = collapse.targets[0].factors
    else:
        qubits = contents_of((collapse,)).qubits
        factors = tuple((qubit, GATES[collapse.name].basis) for qubit in qubits)
    return sum("IXYZ"[region[qubit]] not in ("I", letter) for qubit, letter in factors) % 2 == 1


def _random_observables(circuit: Circuit) -> set[int]:
    sampler = _noiseless(circuit).compile_detector_sampler(seed=0)
    flips = sampler.sample(_TRIAL_SHOTS, separate_observables=True)[1]
    return set(flips.any(axis=0).nonzero()[0].tolist())


def _noiseless(circuit: Circuit) -> stim.Circuit:
    def quiet(step: Instruction) -> list[Instruction]:
        if GATES[step.name].kind is not Kind.NOISE:
            return [step]
        return [Instruction("MPAD", (), (0,) * count)] if (count := records_appended(step)) else []

    return clifford_proxy(rewritten(circuit, quiet)).without_noise()


def _observable(instruction: Instruction) -> int | None:
    return int(instruction.args[0]) if instruction.name == "OBSERVABLE_INCLUDE" else None


def _include(observable: int, targets: Sequence[Target]) -> Instruction:
    return Instruction("OBSERVABLE_INCLUDE", (observable,), tuple(targets))


def _singly(factors: Sequence[tuple[int, str]]) -> list[Product]:
    return [Product((factor,)) for factor in factors]

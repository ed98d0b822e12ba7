"""A leaky circuit to its layers, and those with a task's probabilities and settings to tables."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress, count

import numpy as np

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import Rules, count_heralds, rules_of, without_leakage
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.sampler.compiler.sharing import collector_paused, without_probabilities
from qecsweep_kernels.sampler.frames.axes import NotCssError
from qecsweep_kernels.sampler.frames.frames import Frames
from qecsweep_kernels.sampler.frames.history import add_history
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.switches import Switches
from qecsweep_kernels.sampler.tables import slices
from qecsweep_kernels.sampler.tables.fault_rates import case_probabilities
from qecsweep_kernels.shots.bits import word_count


@dataclass(frozen=True, eq=False)
class LeakyCircuit:
    """With no `switch_sources`, the layers give whole shots. With them, they give heralds and switches."""

    circuit: Circuit
    rules: Rules
    layers: Layers
    pauli_circuit: Circuit  # the same where no qubit leaves, with an empty detector for each herald
    switch_sources: Sequence[int] | None = None
    num_switches: int = 0


@collector_paused()
def compile_leaky(circuit: Circuit) -> LeakyCircuit:
    rules, lines = rules_of(circuit), tuple(instruction.line for instruction in written(circuit))
    found = _framed(without_probabilities(circuit), lines)
    layers = found if isinstance(found, Layers) else _empty_layers(circuit)
    heralds = (Instruction("DETECTOR"),) * layers.contents.num_heralds
    if isinstance(found, Layers):
        pauli_circuit = rewritten(circuit, lambda instruction: [without_leakage(instruction)])
        return LeakyCircuit(circuit, rules, layers, pauli_circuit + heralds)
    switches = Switches(rules, layers, found)
    add_history(circuit, rules, layers, switches)
    return LeakyCircuit(
        circuit, rules, layers, (*switches.instructions, *heralds), switches.sources, switches.count
    )


def tabulate_slices(
    leaky: LeakyCircuit, reference: Sequence[int], postselect: Sequence[int], measurements: bool
) -> slices.SliceTables:
    layers, contents, ones = leaky.layers, leaky.layers.contents, [slices.ONES]
    last_words = word_count(leaky.num_switches)
    kept_words = last_words
    if leaky.switch_sources is None:
        last_words = word_count(contents.num_measurements)
        kept_words = last_words * measurements
        first_observable = layers.flip("observable", -contents.num_detectors)
        for index in compress(count(), reference):
            first = layers.flip("detector", 0) if index < contents.num_detectors else first_observable
            ones.append(first // 4 + index)
        layers = copy(layers)
        layers.rows, layers.operands = copy(layers.rows), copy(layers.operands)
        layers.add(slices.DISCARD, len(postselect), [layers.flip("detector", index) for index in postselect])
    instructions = [*written(leaky.circuit), Instruction("RELAX", (leaky.rules.seepage,))]
    channels = [
        slices.Channel(_probabilities(instructions, source, len(found.masks)), found.masks, found.most_sites)
        for source, found in layers.sources.items()
    ]
    return slices.SliceTables(
        np.array(layers.rows, np.int32).reshape(-1, 6),
        np.array(layers.operands, np.int32),
        np.array(ones, np.int32),
        *(slices.channel_tables(channels) + slices.rule_tables(leaky.rules)),
        num_layers=len(layers.rows),
        num_ones=len(ones),
        num_words=layers.flip("last", 64 * last_words) // 4,
        first_output_word=layers.first_output_word,
        row_words=sum(layers.parity_words) + kept_words,
    )


def _probabilities(instructions: Sequence[Instruction], source: int, num_cases: int) -> tuple[float, ...]:
    if instructions[source].args:
        return case_probabilities(instructions, source, num_cases)
    return (float(instructions[source].name == "RL"),)  # or a herald that never misses


def _empty_layers(circuit: Circuit) -> Layers:
    contents = contents_of(circuit)
    heralds = count_heralds(circuit, contents.num_measurements)
    return Layers(replace(contents, num_detectors=contents.num_detectors + heralds, num_heralds=heralds))


@lru_cache(maxsize=4)
def _framed(circuit: Circuit, lines: tuple[int, ...]) -> Layers | NotCssError:
    """A grid of p shares them. `lines` is only part of the key, as errors name them."""
    layers = _empty_layers(circuit)
    try:
        add_history(circuit, rules_of(circuit), layers, Frames(circuit, layers))
    except NotCssError as obstacle:
        return obstacle.with_traceback(None)
    return layers

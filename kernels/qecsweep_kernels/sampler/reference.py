"""The reference run, with which outputs are XORed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.circuit.contents import Contents, rotates
from qecsweep_kernels.circuit.model import Circuit, written
from qecsweep_kernels.hardware.devices import Device, visible_gpus
from qecsweep_kernels.sampler.compiler.core import Measure, Rotate
from qecsweep_kernels.sampler.compiler.mechanisms import collect_mechanisms
from qecsweep_kernels.sampler.compiler.noiseless import compile_noiseless
from qecsweep_kernels.sampler.compiler.sensitivity import NoiseEffects
from qecsweep_kernels.sampler.compiler.sharing import collector_paused
from qecsweep_kernels.sampler.compiler.signature import OutputColumns
from qecsweep_kernels.sampler.compiler.stages import CompiledCircuit
from qecsweep_kernels.sampler.runner import Runner, check_fits
from qecsweep_kernels.sampler.tables.packed import pack_circuit
from qecsweep_kernels.sampler.tables.thresholds import CERTAIN
from qecsweep_kernels.sampler.tables.tree import BYTES_PER_NODE, first_path
from qecsweep_kernels.shots.records import Records, unpacked

_WIDEST_FOR_THE_CPU = 22
_RANDOM_FROM = CERTAIN // 10**9  # a rarer outcome than this does not make an output random
_TRIAL_SHOTS = 24
_TRIAL_AMPLITUDES = 1 << 29  # updated, over all trial shots: about half a second


@dataclass(frozen=True, slots=True)
class ReferenceRun:
    """Outputs are numbered detectors first, then observables."""

    bits: tuple[int, ...]
    random: frozenset[int]  # all are random, but one that only rarely differs can be missed


@collector_paused()
def run_reference(circuit: Circuit, noisy: CompiledCircuit) -> ReferenceRun:
    contents, core = noisy.contents, noisy.core
    outputs = range(contents.num_detectors + contents.num_observables)
    # Where no output is random, the noisy circuit's constant is already the answer.
    if any(map(rotates, written(circuit))) or any(
        column in outputs for coin in core.coins.values() for column in coin.outputs
    ):
        core = compile_noiseless(circuit, contents)
    is_random = {column: True for coin in core.coins.values() for column in coin.outputs}
    flipped_by_outcomes = (c for step in core.steps if isinstance(step, Measure) for c in step.effect.outputs)
    if any(column in outputs for column in flipped_by_outcomes):
        compiled = CompiledCircuit(
            contents, core, collect_mechanisms(NoiseEffects(), core, OutputColumns.of(contents))
        )
        bits, thresholds = _likeliest_path(compiled)
        # An output is random if the last outcome that flips it is. An earlier one may be made up for later.
        readings = (step for step in core.steps if not isinstance(step, Rotate))
        for step, threshold in zip(readings, thresholds, strict=True):
            if isinstance(step, Measure):
                is_uncertain = _RANDOM_FROM < threshold < CERTAIN - _RANDOM_FROM
                is_random |= dict.fromkeys(step.effect.outputs, is_uncertain)
        # Off the likeliest path, others may be random too.
        differing = np.flatnonzero((_trial_shots(compiled) != bits).any(axis=0))
        is_random |= dict.fromkeys(differing.tolist(), True)
    else:
        bits = np.zeros(len(outputs), np.bool_)
        bits[[column for column in core.constant.outputs if column in outputs]] = True
        if not any(map(rotates, written(circuit))):
            # The reference run's own coins can flip an observable that a Pauli target makes certain.
            is_random = {column: True for coin in noisy.core.coins.values() for column in coin.outputs}
            certain = [column for column in outputs if column not in is_random]
            bits[certain] = [column in noisy.core.constant.outputs for column in certain]
    random = frozenset(column for column, varies in is_random.items() if varies and column in outputs)
    return ReferenceRun(tuple(bits.astype(int).tolist()), random)


def reference_device(width: int) -> Device:
    return "gpu" if width > _WIDEST_FOR_THE_CPU and visible_gpus() else "cpu"


def _likeliest_path(compiled: CompiledCircuit) -> tuple[NDArray[np.bool_], list[int]]:
    core = compiled.core
    device = reference_device(core.width)
    check_fits(core, 16 << core.width, device)
    runner = Runner(
        pack_circuit(compiled, likeliest=True), device, cache_bytes=BYTES_PER_NODE * (len(core.steps) + 1)
    )
    bits = _outputs(runner.records(runner.no_noise, 0, 0, 1), compiled.contents)[0]
    return bits, [threshold for threshold, _ in first_path(runner.tree)]


def _trial_shots(compiled: CompiledCircuit) -> NDArray[np.bool_]:
    shots = min(_TRIAL_SHOTS, _TRIAL_AMPLITUDES // sum(1 << step.width for step in compiled.core.steps))
    runner = Runner(pack_circuit(compiled), "cpu", cache_bytes=1 << 20)
    return _outputs(runner.records(runner.only_coins, 0, 0, shots), compiled.contents)


def _outputs(records: Records, contents: Contents) -> NDArray[np.bool_]:
    shots = unpacked(records, contents)
    return np.hstack([shots.detectors, shots.observables])

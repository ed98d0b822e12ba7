"""The reference run, with which outputs are XORed."""

from dataclasses import dataclass

from qecsweep_kernels.circuit.census import Census
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.compiler.core import Core, Measure, Rotate
from qecsweep_kernels.compiler.mechanisms import NO_MECHANISMS
from qecsweep_kernels.compiler.noiseless import compile_noiseless
from qecsweep_kernels.compiler.structure import Structure
from qecsweep_kernels.devices import Device, visible_gpus
from qecsweep_kernels.runner import Runner, check_fits
from qecsweep_kernels.tables.plan import build_plan
from qecsweep_kernels.tables.thresholds import CERTAIN
from qecsweep_kernels.tables.tree import first_path

_WIDEST_FOR_THE_CPU = 22
_RANDOM_FROM = CERTAIN // 10**9  # a rarer outcome than this does not make an output random


@dataclass(frozen=True, slots=True)
class ReferenceRun:
    """Outputs are numbered detectors first, then observables."""

    bits: tuple[int, ...]
    random: frozenset[int]


def run_reference(circuit: Circuit, census: Census) -> ReferenceRun:
    core = compile_noiseless(circuit, census)
    outputs = range(census.num_detectors + census.num_observables)
    flipped_by_coins = {
        column for coin in core.coins.values() for column in coin.outputs if column in outputs
    }
    measures = [step for step in core.steps if isinstance(step, Measure)]
    if not any(column in outputs for measure in measures for column in measure.effect.outputs):
        return ReferenceRun(
            tuple(int(column in core.constant.outputs) for column in outputs), frozenset(flipped_by_coins)
        )

    bits, thresholds = _take_likeliest_path(core, census)
    # An output is random if the last outcome that flips it is. An earlier one may be made up for later.
    is_random = dict.fromkeys(flipped_by_coins, True)
    for step, threshold in zip((s for s in core.steps if not isinstance(s, Rotate)), thresholds, strict=True):
        if isinstance(step, Measure):
            is_random |= dict.fromkeys(step.effect.outputs, _RANDOM_FROM < threshold < CERTAIN - _RANDOM_FROM)
    return ReferenceRun(bits, frozenset(column for column in outputs if is_random.get(column)))


def _take_likeliest_path(core: Core, census: Census) -> tuple[tuple[int, ...], list[int]]:
    device: Device = "gpu" if core.width > _WIDEST_FOR_THE_CPU and visible_gpus() else "cpu"
    check_fits(core, 16 << core.width, device)
    plan = build_plan(Structure(census, core, NO_MECHANISMS), likeliest=True)
    runner = Runner(plan, device, cache_bytes=32 * (len(core.steps) + 1))
    records = runner.records(runner.silence, 0, 0, 1)
    bits = tuple(
        words[index // 64] >> index % 64 & 1
        for words, count in (
            (records.detectors[0].tolist(), census.num_detectors),
            (records.observables[0].tolist(), census.num_observables),
        )
        for index in range(count)
    )
    return bits, [threshold for threshold, _ in first_path(runner.tree)]

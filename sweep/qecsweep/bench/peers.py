"""Other samplers as contestants, on one core. Each runs in a process of its own, which a deadline can end."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.util import find_spec

import numpy as np

from qecsweep.bench.timing import Sample, Timing, Workload, timed
from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.worker.job import Failed

_COMPILE_SECONDS = 60

Mode = Callable[[Workload, int], Sample]  # compiles a workload of so many detectors


def _clifft(scheduled: bool, workload: Workload, num_detectors: int) -> Sample:
    import clifft

    passes = clifft.default_hir_pass_manager()
    if scheduled:
        passes.add(clifft.ActiveWidthSchedulePass())
    mask = [1] * num_detectors if workload.postselect else None
    program = clifft.compile(workload.text, postselection_mask=mask, hir_passes=passes)
    return lambda shots, seed: clifft.sample_survivors(program, shots, seed, workload.records).discards


def _symft(backend: str, workload: Workload, num_detectors: int) -> Sample:
    import symft

    if workload.records:
        raise NotImplementedError("not timed with records")
    sampler = symft.Circuit(workload.text).compile_counts_sampler(
        postselect_detectors=workload.postselect, cpu_backend=backend
    )
    # SymFT calls every shot with a fired detector discarded, also when it post-selects none.
    return lambda shots, seed: sampler.sample(shots, seed)["discarded"] * workload.postselect


def _ticit(workload: Workload, num_detectors: int) -> Sample:
    import ticit

    program = ticit.compile(workload.text, [1] * num_detectors if workload.postselect else None)
    return lambda shots, seed: (
        ticit.sample_survivors(program, shots, seed, keep_records=workload.records).discards
    )


def _tsim(workload: Workload, num_detectors: int) -> Sample:
    import tsim

    sampler = tsim.Circuit(workload.text).compile_detector_sampler(seed=0, device="cpu")
    mask = np.ones(num_detectors, bool) if workload.postselect else None
    draw = partial(sampler.sample, bit_packed=True, postselection_mask=mask)
    draw(10_000)  # builds its kernels
    return lambda shots, _: shots - len(draw(shots))


def _xtim(workload: Workload, num_detectors: int) -> Sample:
    import xtim

    sampler = xtim.compile_twirl_sampler(workload.text)
    mask = np.ones(num_detectors, bool) if workload.postselect else None
    return lambda shots, seed: shots - len(sampler.sample(shots, seed, postselect=mask)[0])


# Package -> its modes, of which the fastest is reported.
_MODES: dict[str, list[Mode]] = {
    "clifft": [partial(_clifft, False), partial(_clifft, True)],
    "symft": [partial(_symft, "compiled"), partial(_symft, "legacy")],
    "ticit": [_ticit],
    "tsim": [_tsim],
    "xtim": [_xtim],
}
PEERS = tuple(_MODES)


def installed_peers() -> list[str]:
    return [peer for peer in PEERS if find_spec(peer)]


def time_peer(peer: str, workload: Workload, num_detectors: int) -> Timing | str:
    """Its best timing, or why there is none."""
    results = [_time_mode(mode, workload, num_detectors) for mode in _MODES[peer]]
    return max((r for r in results if isinstance(r, Timing)), key=lambda t: t.rate, default=results[0])


def _time_mode(mode: Mode, workload: Workload, num_detectors: int) -> Timing | str:
    child = ChildProcess(lambda: timed(mode(workload, num_detectors), workload.seconds), is_quiet=True)
    with closing(child):
        child.call()
        try:
            answer: Timing | Failed = child.answer(_COMPILE_SECONDS + 2 * workload.seconds)
        except TimeoutError as error:
            return str(error)
    return answer.reason.splitlines()[0][:80] if isinstance(answer, Failed) else answer

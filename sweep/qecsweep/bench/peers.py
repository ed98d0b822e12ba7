"""Other samplers as contestants, on one core. Each runs in a process of its own, which a deadline can end."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from qecsweep.bench.timing import Sample, Timing, Workload, timed

_COMPILE_SECONDS = 60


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


# Package -> its modes, of which the fastest is reported.
_MODES: dict[str, list[Callable[[Workload, int], Sample]]] = {
    "clifft": [partial(_clifft, False), partial(_clifft, True)],
    "symft": [partial(_symft, "compiled"), partial(_symft, "legacy")],
    "ticit": [_ticit],
}
PEERS = tuple(_MODES)


def installed_peers() -> list[str]:
    return [peer for peer in PEERS if find_spec(peer)]


def time_peer(peer: str, workload: Workload, num_detectors: int) -> Timing | str:
    """Its best timing, or why there is none."""
    results = [_time_mode(peer, mode, workload, num_detectors) for mode in range(len(_MODES[peer]))]
    return max((r for r in results if isinstance(r, Timing)), key=lambda t: t.rate, default=results[0])


def _time_mode(peer: str, mode: int, workload: Workload, num_detectors: int) -> Timing | str:
    deadline = _COMPILE_SECONDS + 2 * workload.seconds
    request = pickle.dumps((peer, mode, workload, num_detectors))
    try:
        done = subprocess.run(
            [sys.executable, "-m", __name__],
            input=request,
            capture_output=True,
            timeout=deadline,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"no result in {deadline:g} s"
    if done.returncode:
        return (
            done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"
        ).splitlines()[-1][:80]
    shots, discards, seconds = done.stdout.split()[-3:]
    return Timing(int(shots), int(discards), float(seconds))


def _serve() -> None:
    peer, mode, workload, num_detectors = pickle.load(sys.stdin.buffer)
    timing = timed(_MODES[peer][mode](workload, num_detectors), workload.seconds)
    print(timing.shots, timing.discards, timing.seconds)


if __name__ == "__main__":
    _serve()

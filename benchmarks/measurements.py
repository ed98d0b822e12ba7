"""What figures.py times. Each function sets up and warms up, and gives the call that measures."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from long_call import timed_counts, warm
from turns import CORES

import qecsweep
from qecsweep.bench.peers import time_peer
from qecsweep.bench.timing import Workload, timed

_FIRST_SHOTS = {"gpu": 2048, "cpu": 8}


def counting(text, seconds, device, first_shots=None, warm_seconds=0, seed=1, **settings):
    """`text` gives the circuit."""
    sampler = qecsweep.Sampler(text(), seed=seed, device=device, **settings)
    shots = first_shots or _FIRST_SHOTS[device]
    warm(
        partial(timed_counts, sampler, warm_seconds, shots)
        if warm_seconds
        else partial(sampler.counts, shots),
        device,
    )

    def measure():
        counts, rate = timed_counts(sampler, seconds, shots)
        return {"rate": rate, "errors": counts.errors, "shots": counts.shots, **_handed_on(counts)}

    return measure


def _handed_on(counts):
    return {name: count for name, count in counts.custom_counts.items() if name.startswith("to ")}


def arrays(text, seconds, device):
    """The first calls pin their memory, so the best of several counts."""
    sampler = qecsweep.Sampler(text(), seed=1, device=device)
    shots = int(seconds * (6e6 if device == "gpu" else 1e5)) + 1
    warm(partial(sampler.sample, _FIRST_SHOTS[device], bit_packed=True), device)
    return lambda: {"rate": shots / least_seconds(partial(sampler.sample, shots, bit_packed=True))}


def least_seconds(call, times=3):
    def once():
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(times))


def bench_peer(peer, text, postselect, seconds):
    circuit = text()
    detectors = qecsweep.Sampler(circuit, device="cpu").sample(1).detectors.shape[1]

    def measure():
        timing = time_peer(peer, Workload(circuit, postselect, False, seconds), detectors)
        return timing if isinstance(timing, str) else {"rate": timing.rate}

    return measure


def peer(make_run, seconds):
    """`make_run` gives a call that takes a number of shots."""
    run = make_run()
    run(1)

    def sample(shots, _):
        run(shots)
        return 0

    return lambda: {"rate": timed(sample, seconds).rate}


def sycamore(folders, decoder, seconds, device):
    from accuracy import recorded_decoders, recorded_errors

    halves = recorded_decoders(folders, decoder, device, int(seconds * 5000) + 1)
    return partial(recorded_errors, halves)


def recorded_file(seconds, device, is_peer=False):
    from recorded import file_decoders

    folder, shots = tempfile.TemporaryDirectory(), int(seconds * (3e7 if device == "gpu" else 5e5)) + 1
    call = file_decoders(Path(folder.name, "m.b8"), 5, 0.001, shots, device)[is_peer]
    warm(call, device)

    def measure():
        with folder:
            return {"rate": shots / least_seconds(call, 2)}

    return measure


def sinter_rates(cases, seconds):
    from decoding import sinter_rates

    return partial(sinter_rates, cases, seconds)


def whole_commands(study):
    import commands

    def measure():
        with tempfile.TemporaryDirectory() as scratch:
            commands.write_study(study, folder := Path(scratch))
            run = partial(commands.timed, folder, sys.executable, "-m", "qecsweep", "run", "study.toml")
            options = {"cold": (), "default": (), "ray": ("--ray",)}
            return {name: run("--out", name, *own) for name, own in options.items()}

    return measure


def whole_sinter(study):
    import commands

    def measure():
        with tempfile.TemporaryDirectory() as scratch:
            commands.write_study(study, folder := Path(scratch))
            limits = "--max_shots", commands.MAX_SHOTS, "--max_errors", commands.MAX_ERRORS
            options = "--quiet", "--decoders", "pymatching", "--processes", CORES, *limits
            files = folder.glob("*.stim")
            return {"seconds": commands.timed(folder, "sinter", "collect", *options, "--circuits", *files)}

    return measure

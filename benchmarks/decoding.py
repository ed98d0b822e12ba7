"""Exactness and the largest sizes of matching, on Stim's memory circuits. figures.py has the usual speeds.

python benchmarks/decoding.py large      d = 51, and a million detectors
python benchmarks/decoding.py start      the time to the first shot, for a first and a further p
python benchmarks/decoding.py weights    every shot's weight, and the errors, against PyMatching's
python benchmarks/decoding.py rates      the error rates of d = 11 and d = 13 at p = 0.001
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from long_call import timed_counts
from turns import CORES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from matching.problems import (
    memory_circuit,
    problem_of,
    pymatching_answers,
    random_model,
    sample_rows,
    solved,
)

REPETITION = "repetition_code:memory"
PEERS = {"matching": "pymatching", "correlated_matching": "pymatching-correlated"}

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
say = partial(print, flush=True)
processes = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))


class Memory(NamedTuple):
    d: int
    p: float
    kind: str = "surface_code:rotated_memory_z"
    rounds: int | None = None

    def __str__(self):
        return f"{self.kind.partition('_')[0]} d={self.d} p={self.p} rounds={self.rounds or self.d}"

    def model(self):
        return memory_circuit(*self).detector_error_model(decompose_errors=True)


LARGE = [Memory(51, 0.007), Memory(101, 0.01, REPETITION, 10_000)]


def started(circuit, **settings):
    """A sampler, and the seconds until its first shot was counted."""
    from qecsweep import Sampler

    start = time.perf_counter()
    sampler = Sampler(circuit, seed=1, **settings)
    sampler.counts(1)
    return sampler, time.perf_counter() - start


def timed_sampler(circuit, seconds, **settings):
    """The seconds until its first shot is counted, then the counts of one long call and their rate."""
    sampler, ready = started(circuit, **settings)
    return ready, *timed_counts(sampler, seconds)


def peer_rate(memory, peer):
    import sinter

    model = memory.model()
    decoder = sinter.BUILT_IN_DECODERS[peer].compile_decoder_for_dem(dem=model)
    events = model.compile_sampler().sample(4 + 2 * 10**6 // model.num_detectors, bit_packed=True)[0]
    decoder.decode_shots_bit_packed(bit_packed_detection_event_data=events[:1])
    start = time.perf_counter()
    decoder.decode_shots_bit_packed(bit_packed_detection_event_data=events)
    return len(events) / (time.perf_counter() - start)


def sinter_task(memory, peer, seconds):
    import sinter

    return sinter.Task(
        circuit=memory_circuit(*memory),
        decoder=peer,
        json_metadata=str(memory),
        collection_options=sinter.CollectionOptions(max_shots=int(seconds * peer_rate(memory, peer)) + 1),
    )


def sinter_rates(cases, seconds):
    """On all cores, for each memory and our decoder's peer. sinter's own seconds leave out start-up."""
    import sinter

    memories, peers = [memory for memory, _ in cases], [PEERS[name] for _, name in cases]
    with processes(min(CORES, len(cases))) as pool:
        tasks = list(pool.map(partial(sinter_task, seconds=seconds * CORES / len(cases)), memories, peers))
    found = {(s.json_metadata, s.decoder): s for s in sinter.collect(num_workers=CORES, tasks=tasks)}
    stats = (found[str(memory), peer] for memory, peer in zip(memories, peers, strict=True))
    return {f"{m} {name}": CORES * s.shots / s.seconds for (m, name), s in zip(cases, stats, strict=True)}


@app.command()
def large(seconds: float = 1):
    """sinter would spend its time on start-up, so the peer is PyMatching's decoding alone, on one core."""
    with processes(CORES) as pool:
        for memory, peer in zip(LARGE, pool.map(peer_rate, LARGE, repeat("pymatching")), strict=True):
            ready, ours, rate = timed_sampler(memory_circuit(*memory), seconds, decoder="matching")
            say(f"{memory}: {rate:.3g} shots/s, one core {peer:.3g}; ready in {ready:.1f} s; {ours}")


@app.command()
def start():
    """The kernels are built first, as they are on disk after any earlier run."""
    for name in PEERS:
        started(memory_circuit(23, 0.001), decoder=name)
    for name, rounds in (("matching", 25), ("matching", 400), ("correlated_matching", 26)):
        grid = [memory_circuit(*Memory(25, p, rounds=rounds)) for p in (0.001, 0.002, 0.003)]
        runs = [started(circuit, decoder=name) for circuit in grid]
        say(f"{name}, d=25, {rounds} rounds: ready in {', '.join(f'{ready:.2f} s' for _, ready in runs)}")


@app.command()
def rates(seconds: float = 6):
    from scipy.stats import binomtest

    for d in (11, 13):
        counts = timed_sampler(memory_circuit(d, 0.001), seconds, decoder="matching")[1]
        low, high = binomtest(counts.errors, counts.shots).proportion_ci()
        say(f"d={d} p=0.001: {counts.errors}/{counts.shots}, exact 95% interval {low:.3g} to {high:.3g}")


MODELS = {
    **{str(m): m.model for p in (0.002, 0.01) for m in (Memory(d, p) for d in (3, 7, 11, 17, 25))},
    **{str(m): m.model for m in (Memory(75, 0.03, REPETITION, 4), Memory(29, 0.03, REPETITION, 1000))},
    "random, 70 observables": partial(random_model, 1, 60, observables=70),
    "random, no boundary": partial(random_model, 2, 2000, observables=3, boundary=False),
    "random, p up to 1": partial(random_model, 3, 60, observables=3, chances=(0, 1)),
}


def peer_answers(name, defects):
    model = MODELS[name]()
    shots = int(defects / np.bitwise_count(sample_rows(model, 100)).sum() * 100)
    rows = sample_rows(model, min(shots, 10**6))
    return problem_of(model), rows, *pymatching_answers(model, rows)


def correlated_errors(memory, shots, seed):
    import pymatching

    sampler = memory_circuit(*memory).compile_detector_sampler(seed=seed)
    events, flips = sampler.sample(shots, separate_observables=True, bit_packed=True)
    matching = pymatching.Matching.from_detector_error_model(memory.model(), enable_correlations=True)
    return events, flips, matching.decode_batch(events, bit_packed_shots=True, enable_correlations=True)


@app.command()
def weights(defects: float = 1e7, correlated_shots: int = 320_000):
    """--defects is for each model. Exits with 1 if any weight differs."""
    import cupy

    from qecsweep import Decoder
    from qecsweep_kernels.decoders.matching.device import DeviceMatcher
    from qecsweep_kernels.decoders.matching.kernels import gpu_kernels

    faults, open_matcher = 0, partial(DeviceMatcher, kernels=gpu_kernels(cupy))
    with processes(CORES) as pool:
        answers = pool.map(partial(peer_answers, defects=defects), MODELS)
        for name, (problem, rows, their_flips, their_weights) in zip(MODELS, answers, strict=True):
            flips, our_weights, _ = solved(problem, rows, open_matcher, cupy)
            unequal = (np.abs(our_weights - their_weights / problem.graph.unit) > 0.01).sum()
            faults += unequal
            differ = (flips != their_flips).any(axis=1).sum()
            say(f"{name}: {len(rows)} shots, {unequal} unequal weights, {differ} predictions differ")
        for memory in Memory(5, 0.005), Memory(11, 0.007):
            parts = pool.map(partial(correlated_errors, memory, correlated_shots // CORES), range(CORES))
            events, flips, theirs = map(np.concatenate, zip(*parts, strict=True))
            decoder = Decoder(memory_circuit(*memory), "correlated_matching")
            ours = decoder.decode(events, bit_packed=True).predictions
            say(
                f"{memory}, correlated: {(ours != flips).sum()} errors in {len(flips)} shots, PyMatching "
                f"{(theirs != flips).sum()}; {(ours != theirs).sum()} predictions differ"
            )
    raise typer.Exit(int(faults > 0))


if __name__ == "__main__":
    app()

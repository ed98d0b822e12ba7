"""Speed and accuracy of belief propagation. A circuit is a .stim or .stim.xz file.

python benchmarks/belief.py speed CIRCUIT...      `relay` and its stages, beside a CPU peer on all cores
python benchmarks/belief.py versus CIRCUIT PEER   errors of a peer and of ours, on the same shots
python benchmarks/belief.py accuracy CIRCUIT...   errors of each decoder and option, on the same shots
python benchmarks/belief.py rate CIRCUIT          its error rate, sampled directly, with the time

A peer is bposd or bplsd (from ldpc), pecos (its Relay, to one solution) or chromobius.
"""

import lzma
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import stim
import typer
from long_call import timed_counts
from scipy.stats import binomtest

import qecsweep
from qecsweep_kernels.decoders.belief.stages import Relay
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.shots.records import on_host

CORES = len(os.sched_getaffinity(0))
PUBLISHED = {
    "first_iterations": 80,
    "legs": 300,
    "iterations": 60,
    "least_memory": -0.23,
    "most_memory": 0.62,
    "solutions": 5,
}
VARIANTS = {
    "relay": {"name": "relay"},
    "no_shortcuts": {"name": "relay", "shortcuts": False},
    "published": {"name": "relay", "shortcuts": False, "scaling": 1, "prior_noise": 0, **PUBLISHED},
    "all_detectors": {"name": "relay", "one_basis": False},
    "belief_propagation": {"name": "belief_propagation"},
}

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
say = partial(print, flush=True)


def read(path):
    return lzma.decompress(path.read_bytes()).decode() if path.suffix == ".xz" else path.read_text()


def tally(counts):
    return f"{counts.errors} / {counts.shots:.3g} {counts.custom_counts}"


def open_peer(peer, model):
    """A function from a row of detectors to the observables. The peers of `relay` get its one basis."""
    if peer == "chromobius":
        import chromobius

        decoder = chromobius.compile_decoder_for_dem(model)
        return lambda row: np.unpackbits(
            decoder.predict_obs_flips_from_dets_bit_packed(np.packbits(row, bitorder="little")),
            count=model.num_observables,
            bitorder="little",
        )
    graph = Relay().graph(ErrorModel(str(model), "whole"))
    checks, flips = graph.checks.T.toarray().astype(np.uint8), graph.flips.view(np.uint8)
    flips = np.unpackbits(flips, axis=1, count=model.num_observables, bitorder="little")
    if peer == "pecos":
        from pecos_rslib.decoders import RelayBpBuilder

        relay = RelayBpBuilder(checks.tolist(), graph.chances.tolist()).gamma0(0.15).build()
        return lambda row: (
            flips[np.flatnonzero(relay.decode(row[graph.detectors].tolist()).decoding)].sum(0) % 2
        )
    import ldpc

    options = {"max_iter": 80, "bp_method": "minimum_sum", "ms_scaling_factor": 0.9}
    options |= {"osd_method": "osd_cs", "osd_order": 10} if peer == "bposd" else {}
    kind = {"bposd": ldpc.BpOsdDecoder, "bplsd": ldpc.BpLsdDecoder}[peer]
    decoder = kind(checks, error_channel=graph.chances.tolist(), **options)
    return lambda row: flips[np.flatnonzero(decoder.decode(row[graph.detectors]))].sum(0) % 2


def run_peer(peer, model, detectors, observables, seconds, barrier):
    """Whether each of the first shots was wrong, and the time that they took."""
    decode = open_peer(peer, stim.DetectorErrorModel(model))
    barrier.wait()
    start, wrong = time.perf_counter(), []
    for row, flips in zip(detectors.view(np.uint8), observables, strict=True):
        wrong.append((decode(row) != flips).any())
        if time.perf_counter() - start > seconds:
            break
    return wrong, time.perf_counter() - start


def compare(text, samplers, peer, seconds, peer_shots):
    """Each core decodes its own range of shots for so long. Ours then decode as many of each range."""
    context, sampler = multiprocessing.get_context("forkserver"), samplers["relay"]
    with context.Manager() as manager, ProcessPoolExecutor(CORES, context) as pool:
        model, barrier = str(stim.Circuit(text).detector_error_model()), manager.Barrier(CORES)
        parts = (sampler.sample(peer_shots, core * peer_shots) for core in range(CORES))
        jobs = [
            pool.submit(run_peer, peer, model, p.detectors, p.observables, seconds, barrier) for p in parts
        ]
        wrong, spent = zip(*(job.result() for job in jobs), strict=True)
    shots = np.array([len(own) for own in wrong])
    say(f"  {peer} on {CORES} cores: {sum(shots / spent):.3g} shots/s, {sum(map(sum, wrong))} / {sum(shots)}")
    for label, ours in samplers.items():
        errors = sum(ours.counts(int(own), core * peer_shots).errors for core, own in enumerate(shots))
        say(f"  {label} on those shots: {errors}")


def stages(sampler, shots):
    """What the greedy cover leaves, and the iterations that those shots then take."""
    decoder, xp = sampler._counter.scorer.decoder, sampler._engine.xp
    records = sampler._engine.records(shots, 0)
    predictions, (bounds, iterations) = xp.zeros_like(records.observables), xp.zeros((2, shots), np.int32)
    left = decoder.greedy.run(records.detectors, predictions, bounds) if decoder.greedy else bounds == 0
    queue = xp.flatnonzero(left).astype(np.int32)
    decoder.relay.run(records.detectors, queue, bounds, predictions, iterations)
    spent = np.sort(np.abs(on_host(iterations)))
    return (
        f"{len(queue) / shots:.0%} of the shots reach the legs; {spent.mean():.3g} iterations a shot, "
        f"{spent[-shots // 100 :].sum() / max(1, spent.sum()):.0%} of them in the slowest 1%"
    )


@app.command()
def speed(circuits: list[Path], peer: str = "bplsd", seconds: float = 1.5, peer_shots: int = 2000):
    for path in circuits:
        sampler = qecsweep.Sampler(text := read(path), decoder="relay", seed=1)
        counts, rate = timed_counts(sampler, seconds)
        say(f"{path.name}: relay {rate:.3g} shots/s, sampled and decoded")
        say(f"  {stages(sampler, min(counts.shots // 4, 10**6))}")
        compare(text, {"relay": sampler}, peer, seconds, peer_shots)


@app.command()
def versus(circuit: Path, peer: str, seconds: float = 60, peer_shots: int = 20_000):
    text, labels = read(circuit), ["relay", "belief_propagation"]
    samplers = {label: qecsweep.Sampler(text, decoder=label, seed=1) for label in labels}
    say(circuit.name)
    compare(text, samplers, peer, seconds, peer_shots)


@app.command()
def accuracy(circuits: list[Path], shots: float = 1e5, only: str = ",".join(VARIANTS)):
    for path in circuits:
        for label in only.split(","):
            sampler = qecsweep.Sampler(read(path), decoder=VARIANTS[label], seed=1)
            sampler.counts(10)
            start = time.perf_counter()
            counts = sampler.counts(int(shots), 0)
            say(f"{path.name}, {label}: {tally(counts)}, {shots / (time.perf_counter() - start):.3g} shots/s")


@app.command()
def rate(circuit: Path, errors: int = 400, step: float = 1e8):
    """400 errors give a 95% interval of 10% to each side."""
    start = time.perf_counter()
    sampler = qecsweep.Sampler(read(circuit), decoder="relay", seed=1)
    counts = sampler.counts(0)
    while counts.errors < errors:
        counts += sampler.counts(int(step))
        low, high = binomtest(counts.errors, counts.shots).proportion_ci()
        say(f"{tally(counts)}, {low:.3g} to {high:.3g}, after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    app()

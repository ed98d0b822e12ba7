"""Errors and speed of the decoders on any model. A circuit is a .stim or .stim.xz file.

A decoder is a name, or one of: one_basis and papers (both of relay), and effort1 to effort5 (of best).
"""

import json
import lzma
import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import stim
import typer
from long_call import timed_counts, warm
from scipy.stats import binomtest
from turns import CORES

import qecsweep

PAPERS = {"two_passes": False, "shortcuts": False, "fallback": False, "windows": False}
PAPERS |= {"joins": False, "prior_noise": 0, "scaling": 1}
PAPERS |= {"first_iterations": 80, "legs": 300, "iterations": 60, "least_memory": -0.23, "most_memory": 0.62}
VARIANTS = {
    "one_basis": {"name": "relay", "one_basis": True},
    "papers": {"name": "relay", **PAPERS},
    **{f"effort{effort}": {"name": "best", "effort": effort} for effort in range(1, 6)},
}

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
say = partial(print, flush=True)


def read(path):
    return lzma.decompress(path.read_bytes()).decode() if path.suffix == ".xz" else path.read_text()


def record(out, **row):
    if out:
        with out.open("a") as file:
            file.write(json.dumps(row) + "\n")


def interval(errors, shots):
    low, high = binomtest(errors, shots).proportion_ci()
    return f"{errors} / {shots:.3g} = {errors / shots:.3g} ({low:.2g} to {high:.2g})"


@app.command()
def errors(
    circuits: list[Path],
    decoders: str = "best,relay",
    seconds: float = 10,
    seed: int = 1,
    out: Path | None = None,
):
    """Each decoder's errors and speed, sampling included, in about so many seconds."""
    for path in circuits:
        for decoder in decoders.split(","):
            sampler = qecsweep.Sampler(read(path), decoder=VARIANTS.get(decoder, decoder), seed=seed)
            warm(partial(sampler.counts, 64))
            counts, rate = timed_counts(sampler, seconds, 64)
            stages = ", ".join(f"{name} {n / counts.shots:.2g}" for name, n in counts.custom_counts.items())
            found = interval(counts.errors, counts.shots)
            say(f"{path.name}, {decoder}: {found}, {rate:.3g} shots/s; {stages}")
            record(
                out, circuit=path.name, decoder=decoder, errors=counts.errors, shots=counts.shots, rate=rate
            )


def run_peer(peer, text, seed, first, seconds, barrier):
    """The errors of the shots from `first` that a core decodes in so long, their number, and the time."""
    sampler, decoder = (
        qecsweep.Sampler(text, seed=seed, device="cpu"),
        qecsweep.Decoder(text, peer, device="cpu"),
    )
    sampler.sample(1)
    barrier.wait()
    errors = shots = spent = 0
    while spent < seconds:
        some = sampler.sample(max(1, shots // 4), first + shots)
        start = time.perf_counter()
        found = decoder.decode(some.detectors)
        spent, shots = spent + time.perf_counter() - start, shots + len(some.detectors)
        errors += int(((found.predictions != some.observables).any(axis=1) | found.unsolved).sum())
    return errors, shots, spent


@app.command()
def versus(
    circuits: list[Path],
    peers: str = "tesseract",
    seconds: float = 30,
    seed: int = 1,
    out: Path | None = None,
):
    """Each peer on all cores for so long, and `best` on the same shots."""
    context, firsts = multiprocessing.get_context("forkserver"), range(0, CORES << 40, 1 << 40)
    for path in circuits:
        for peer in peers.split(","):
            with context.Manager() as manager, ProcessPoolExecutor(CORES, context) as pool:
                run = partial(
                    run_peer, peer, text := read(path), seed, seconds=seconds, barrier=manager.Barrier(CORES)
                )
                wrong, shots, spent = np.array(list(pool.map(run, firsts))).T
            ours = qecsweep.Sampler(text, decoder="best", seed=seed)
            own = sum(
                ours.counts(int(count), first).errors for count, first in zip(shots, firsts, strict=True)
            )
            errors, total, rate = int(wrong.sum()), int(shots.sum()), (shots / spent).sum()
            found = interval(errors, total)
            say(f"{path.name}, {peer} on {CORES} cores: {found}, {rate:.3g} shots/s; best {own}")
            record(out, circuit=path.name, decoder=peer, errors=errors, shots=total, rate=rate)


def recorded_decoders(folders, decoder, device="auto", most_shots=None):
    """Even and odd shots each get the model fitted to the others: a decoder, its events and their flips."""
    halves = []
    for folder in folders:
        flips = stim.read_shot_data_file(path=folder / "obs_flips_actual.01", format="01", num_observables=1)
        for first, name in enumerate(("pij_from_odd_for_even.dem", "pij_from_even_for_odd.dem")):
            model = stim.DetectorErrorModel.from_file(folder / name)
            events = stim.read_shot_data_file(
                path=folder / "detection_events.b8", format="b8", num_detectors=model.num_detectors
            )[first::2][:most_shots]
            decoding = qecsweep.Decoder(model, VARIANTS.get(decoder, decoder), device=device)
            warm(partial(decoding.decode, events[: len(events) // 16]), device)
            halves.append((decoding, events, flips[first::2][:most_shots]))
    return halves


def recorded_errors(halves):
    start, shots = time.perf_counter(), sum(len(events) for _, events, _ in halves)
    errors = sum(
        int((decoding.decode(events).predictions != flips).sum()) for decoding, events, flips in halves
    )
    return {"errors": errors, "shots": shots, "rate": shots / (time.perf_counter() - start)}


@app.command()
def recorded(folders: list[Path], decoder: str = "best"):
    """Folders of Google's Sycamore data, with their fitted models."""
    found = recorded_errors(recorded_decoders(folders, decoder))
    say(f"{decoder}: {found['errors']} errors in {found['shots']} shots, {found['rate']:.3g} shots/s")


@app.command()
def figure(records: Path, out: Path):
    """Errors against time, from the `--out` of the other commands: a panel for each circuit."""
    import pandas as pd
    from matplotlib.figure import Figure

    circuits = pd.read_json(records, lines=True).groupby("circuit", sort=False)
    picture = Figure((12, 3.8 * -(-len(circuits) // 2)), layout="constrained")
    panels = picture.subplots(-(-len(circuits) // 2), 2).ravel()
    styles = defaultdict(zip(cycle(f"C{index}" for index in range(10)), cycle("osD^v<>")).__next__)
    for axes, (circuit, rows) in zip(panels, circuits, strict=False):
        for row in rows[rows.errors > 0].sort_values("rate").itertuples():
            rate, (low, high) = row.errors / row.shots, binomtest(row.errors, row.shots).proportion_ci()
            colour, marker = styles[row.decoder]
            bars = [[rate - low], [high - rate]]
            axes.errorbar(1 / row.rate, rate, bars, fmt=marker, color=colour, capsize=2, label=row.decoder)
        axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        axes.set(
            xscale="log",
            yscale="log",
            xlabel="seconds a shot",
            ylabel="errors a shot",
            title=circuit.partition(".")[0],
        )
    picture.savefig(out, dpi=80)


if __name__ == "__main__":
    app()

"""Long circuits, large codes and transversal gates, beside Stim with PyMatching or with `ldpc`.

Each case and each peer has a process. All open at once, and then ours take turns on the device. A peer's rate
is that of one core, in CPU time. `bb288` and the `tcnot` cases need --circuits, the public circuits' folder.
"""

import multiprocessing
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import BrokenBarrierError
from typing import Annotated, NamedTuple

import stim
import typer
from accuracy import read
from long_call import warm

import qecsweep
from qecsweep.codes.generators import GENERATORS

SURFACE, BICYCLE = "surface_code:rotated_memory_z", "bivariate_bicycle:memory_z"
MOST_PEER_DETECTORS = 10**6  # PyMatching holds the whole graph, so it gets fewer rounds than a stream


class Case(NamedTuple):
    source: str  # a generator, or a file
    decoder: str
    peer: str
    size: dict | None = None
    p: float = 0

    def text(self, folder, **changes):
        if self.size:
            return GENERATORS[self.source](**self.size | changes).replace("{p}", str(self.p))
        return read(folder / "codes" / f"{self.source}.stim.xz")


CASES = {
    "bb144": Case(BICYCLE, "relay", "bplsd", {"code": "bb144", "rounds": 120}, 0.002),
    "bb288": Case("bb288_si002", "relay", "bplsd"),
    "bb756": Case(BICYCLE, "relay", "bplsd", {"code": "bb756", "rounds": 34}, 0.002),
    "tcnot9": Case("tcnot9", "matching", "bplsd"),
    "tcnot13": Case("tcnot13", "matching", "bplsd"),
    "long": Case(SURFACE, "matching", "pymatching", {"d": 11, "rounds": 5000}, 0.001),
    "stream": Case(SURFACE, "matching", "pymatching", {"d": 25, "rounds": 10**6}, 0.001),
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def timed(count_errors, seconds, clock):
    """The errors, shots and seconds of the first call that takes at least half of so many seconds."""
    shots = 1
    while True:
        start = clock()
        errors = count_errors(shots)
        if (spent := clock() - start) > seconds / 2:
            return errors, shots, spent
        shots = int(shots * min(seconds / max(spent, 1e-6), 100))


def report(name, who, rounds, ready, errors, shots, spent):
    per_round = f", {shots * rounds / spent:.2g} rounds/s over {rounds:,}" if rounds else ""
    rate = f"{shots / spent:.3g} shots/s{per_round}"
    print(f"{name}, {who}: ready in {ready:.1f} s; {rate}; {errors} errors in {shots:,}", flush=True)


def ours(name, folder, seconds, opened, turn):
    case = CASES[name]
    try:
        text, start = case.text(folder), time.perf_counter()
        sampler = qecsweep.Sampler(text, decoder=case.decoder, seed=1)
        ready = time.perf_counter() - start
        warm(partial(sampler.counts, 1))
    finally:
        with suppress(BrokenBarrierError):  # one that is late must not keep the others from their turns
            opened.wait()
    with turn:
        timed(
            lambda shots: sampler.counts(shots).errors, seconds / 2, time.perf_counter
        )  # and the rarer ones
        found = timed(lambda shots: sampler.counts(shots).errors, seconds, time.perf_counter)
    report(name, case.decoder, (case.size or {}).get("rounds"), ready, *found)


def peer(name, folder, seconds):
    import pymatching

    case = CASES[name]
    circuit, rounds = stim.Circuit(case.text(folder)), (case.size or {}).get("rounds")
    if circuit.num_detectors > MOST_PEER_DETECTORS:
        rounds = rounds * MOST_PEER_DETECTORS // circuit.num_detectors
        circuit = stim.Circuit(case.text(folder, rounds=rounds))
    start, sampler = time.process_time(), circuit.compile_detector_sampler(seed=1)
    model = circuit.detector_error_model(decompose_errors=case.peer == "pymatching")
    if case.peer == "pymatching":
        decode = pymatching.Matching.from_detector_error_model(model).decode_batch
    else:
        decoder = qecsweep.Decoder(model, case.peer, device="cpu")  # it only hands `ldpc` the matrices

        def decode(events):
            return decoder.decode(events).predictions

    decode(sampler.sample(1) & False)
    ready = time.process_time() - start

    def count_errors(shots):
        events, flips = sampler.sample(shots, separate_observables=True)
        return int((decode(events) != flips).any(axis=1).sum())

    report(name, f"Stim and {case.peer}", rounds, ready, *timed(count_errors, 3 * seconds, time.process_time))


@app.command(help=__doc__)
def main(
    cases: Annotated[list[str] | None, typer.Argument(help=", ".join(CASES))] = None,
    circuits: Path | None = None,
    seconds: Annotated[float, typer.Option(help="Of the call that times a case.")] = 1.5,
    limit: Annotated[float, typer.Option(help="Seconds after which all that still runs is ended.")] = 300,
):
    names = [name for name in cases or CASES if CASES[name].size or circuits]
    context, end = multiprocessing.get_context("spawn"), time.monotonic() + limit
    opened, turn = context.Barrier(len(names), timeout=limit / 3), context.Lock()
    processes = [
        context.Process(target=target, args=(name, circuits, seconds, *more), name=f"{name}, {who}")
        for name in names
        for target, who, more in ((ours, CASES[name].decoder, (opened, turn)), (peer, CASES[name].peer, ()))
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(max(end - time.monotonic(), 0))
        if process.is_alive():
            process.terminate()
            print(f"{process.name}: not done in {limit:g} s", flush=True)


if __name__ == "__main__":
    app()

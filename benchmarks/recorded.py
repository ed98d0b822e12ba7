"""Recorded shots: how well a model is learned, and what rounding doubts costs.

python benchmarks/recorded.py learning CIRCUIT [--shots 2000000] [--decoded 100000] [--decoder relay]
python benchmarks/recorded.py rounding [--shots 20000]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pymatching
import stim
import typer
from scipy.sparse import hstack
from scipy.special import logit

import qecsweep
from qecsweep.points.in_process import point_of, recorded_source
from qecsweep.points.recordings import of_measurements, shot_file
from qecsweep.points.settings import Settings
from qecsweep.shot_files.decoding import Decoding
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.model import error_model
from qecsweep_kernels.decoders.models.soft import without_misreads
from qecsweep_kernels.estimators.learning.learner import Learner
from qecsweep_kernels.estimators.learning.structure import Structure
from qecsweep_kernels.shots.conversion import records_read
from qecsweep_kernels.shots.recorded import RecordedShots, Recording

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from matching.problems import memory_circuit

app = typer.Typer()


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def file_decoders(path, distance, p, shots, device):
    """Writes a b8 file of measurements. Our call, and that of Stim and PyMatching, count its errors."""
    circuit = memory_circuit(distance, p)
    sampler = qecsweep.Sampler(circuit, measurements=True, seed=1, device=device)
    sampler.sample(shots, bit_packed=True).measurements.tofile(path)
    recording = of_measurements(parse_circuit(str(circuit)), shot_file(path), None)
    point = point_of(recorded_source(circuit, recording), Settings(), "matching")

    def ours():
        Decoding(point.source.open(point.decoder, 0, device), recording).count()

    def theirs():
        rows = np.fromfile(path, np.uint8).reshape(shots, -1)
        events, flips = circuit.compile_m2d_converter().convert(
            measurements=rows, separate_observables=True, bit_packed=True
        )
        matching = pymatching.Matching(circuit.detector_error_model(decompose_errors=True))
        return (matching.decode_batch(events, bit_packed_shots=True) != flips).sum()

    return ours, theirs


@app.command()
def learning(
    path: Path, shots: int = 2_000_000, decoded: int = 100_000, decoder: str = "relay", device: str = "gpu"
):
    """The learner starts from a model in which every error has the same rate, and so knows none."""
    circuit = stim.Circuit.from_file(path)
    truth = Structure(parse_circuit(str(circuit)))
    flat = truth.model_text(np.full(len(truth.strengths), truth.strengths.mean()))
    sampler = qecsweep.Sampler(circuit, seed=1, device=device)
    with tempfile.TemporaryDirectory() as folder:
        sampler.sample(shots, bit_packed=True).detectors.tofile(events := Path(folder, "d.b8"))
        reader = RecordedShots(Recording(shot_file(events)), truth.contents, np)
        learned, seconds = timed(lambda: Learner(Structure(flat), reader).model())
    ratios = np.log(Structure(learned).strengths / truth.strengths)
    print(f"{len(ratios):,} rates in {seconds:.1f} s, off by {ratios.std():.1%} (rms)", flush=True)
    fresh = sampler.sample(decoded, bit_packed=True)
    for name, text in (("true", truth.model_text(truth.strengths)), ("learned", learned), ("flat", flat)):
        found = qecsweep.Decoder(stim.DetectorErrorModel(text), decoder, device=device).decode(
            fresh.detectors, bit_packed=True
        )
        errors = ((found.predictions != fresh.observables).any(axis=1) | found.unsolved).sum()
        print(f"{errors:,} errors in {decoded:,} fresh shots with the {name} model", flush=True)


@app.command()
def rounding(shots: int = 20_000, distance: int = 5):
    """Our matching beside PyMatching, which is rebuilt for each shot with the doubts as they are."""
    text = (
        str(memory_circuit(distance, 0.005).flattened())
        .replace("MR ", "MR(0.03) ")
        .replace("\nM ", "\nM(0.03) ")
    )
    ours = qecsweep.Sampler(
        text, soft_readout=True, measurements=True, decoder="matching", seed=1, device="cpu"
    )
    found, circuit = ours.sample(shots), parse_circuit(text)
    edges, read = error_model(without_misreads(circuit), "edges", False).merged_errors, records_read(circuit)
    checks, flips = (
        hstack(pair, "csc") for pair in ((edges.detectors.T, read[:-1]), (edges.observables.T, read[-1:]))
    )
    doubts = np.minimum(found.soft_measurements, 1 - found.soft_measurements).clip(1e-30)
    exact = [
        pymatching.Matching(
            checks, -logit(np.r_[edges.probabilities, own]), faults_matrix=flips, merge_strategy="independent"
        ).decode(events)
        for own, events in zip(doubts, found.detectors, strict=True)
    ]
    hard = qecsweep.Decoder(text, device="cpu").decode(found.detectors).predictions
    for name, predictions in (
        ("hard", hard),
        ("rounded", found.predictions),
        ("not rounded", np.array(exact)),
    ):
        print(f"{(predictions != found.observables).sum():,} errors in {shots:,} shots, {name}")


if __name__ == "__main__":
    app()

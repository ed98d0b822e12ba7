"""Shots a second with leakage or loss, detectors drawn and counted, beside the peers that are installed.

Then the errors of matching with the heralds, without them, and with a model that has no absences.

python benchmarks/leakage.py CIRCUIT...    Clifft needs Python 3.12
"""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path

from qecsweep import Decoder, Sampler
from qecsweep_kernels.hardware.devices import visible_gpus

DECODED_SHOTS = 1_000_000


def rate(run, clock=time.process_time, seconds=1.0):
    shots = 1024
    run(shots)
    while True:
        start = clock()
        run(shots)
        if (spent := clock() - start) > seconds:
            return shots / spent
        shots *= 2


def clifft_runs(text):
    from clifft import noncomp

    readouts = [[1, 0, 0.5, 0.5, 0], [0, 1, 0.5, 0.5, 0], [0, 0, 0, 0, 1]]
    model = noncomp.Model(
        classifier=noncomp.Classifier(readouts),
        reset_restores_lost=True,
        gate_partner_effects={"leaked": noncomp.PartnerEffect(pauli=(0.25, 0.25, 0.25))},
    )
    for execution in ("fixed", "online"):
        with suppress(ValueError):  # "fixed" cannot skip gates
            yield f"Clifft, {execution}", noncomp.compile(text, model, execution=execution).sample


def deltakit_runs(text):
    import deltakit_stim

    if "LOSS" not in text:
        sampler = deltakit_stim.Circuit(text).compile_detector_sampler()
        yield "deltakit-stim", lambda shots: sampler.sample(shots, bit_packed=True, separate_observables=True)


def sampler(text, decoder, herald):
    return Sampler(text, decoder=decoder, leakage={"loss_herald": herald, "leakage_herald": herald}, seed=1)


def errors_without_model(text, decoder):
    shots = sampler(text, "none", 0).sample(DECODED_SHOTS, bit_packed=True)
    bare = Decoder(re.sub(r"(LOSS|LEAKAGE)\(.*", "", text), decoder)
    return (bare.decode(shots.detectors, bit_packed=True).predictions != shots.observables).any(axis=1).sum()


for path in map(Path, sys.argv[1:]):
    text = path.read_text()
    rates = {"one core": rate(Sampler(text, device="cpu").counts)}
    if visible_gpus():
        rates["GPU"] = rate(Sampler(text, device="gpu").counts, time.perf_counter)
    for peer in (clifft_runs, deltakit_runs):
        with suppress(ImportError):
            rates |= {name: rate(run) for name, run in peer(text)}
    print(f"{path.stem}:", "; ".join(f"{name} {value:.2g}" for name, value in rates.items()), flush=True)
    for decoder in ("matching", "correlated_matching"):
        blind, aware = (sampler(text, decoder, herald).counts(DECODED_SHOTS).errors for herald in (0, 1))
        print(
            f"  {decoder}, errors in {DECODED_SHOTS:,}: {aware} with heralds, {blind} without, "
            f"{errors_without_model(text, decoder)} with no absences in the model; "
            f"with heralds {rate(sampler(text, decoder, 1).counts, time.perf_counter):.2g} shots/s",
            flush=True,
        )

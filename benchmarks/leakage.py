"""Errors of matching under leakage or loss: with heralds, without, and with a model that has no absences.

python benchmarks/leakage.py
"""

import re
from contextlib import suppress
from itertools import product

from decoding import memory_circuit
from qecsweep import Decoder, Sampler

CHANNELS = ("LEAKAGE", "LOSS")
DECODED_SHOTS = 1_000_000


def leaky_memory(channel):
    """Stim's surface code at d = 5 and p = 0.001, in which the channel follows every CX."""
    return re.sub(r"CX( .*)", rf"CX\1\n{channel}(0.002)\1", str(memory_circuit(5, 0.001)))


def clifft_run(text):
    """The peer's sampler, for figures.py. It needs Python 3.12."""
    from clifft import noncomp

    readouts = [[1, 0, 0.5, 0.5, 0], [0, 1, 0.5, 0.5, 0], [0, 0, 0, 0, 1]]
    model = noncomp.Model(
        classifier=noncomp.Classifier(readouts),
        reset_restores_lost=True,
        gate_partner_effects={"leaked": noncomp.PartnerEffect(pauli=(0.25, 0.25, 0.25))},
    )
    with suppress(ValueError):  # it is faster, but cannot skip gates
        return noncomp.compile(text, model, execution="fixed").sample
    return noncomp.compile(text, model, execution="online").sample


def sampler(text, decoder, herald):
    return Sampler(text, decoder=decoder, leakage={"loss_herald": herald, "leakage_herald": herald}, seed=1)


def errors_without_model(text, decoder):
    shots = sampler(text, "none", 0).sample(DECODED_SHOTS, bit_packed=True)
    bare = Decoder(re.sub(r"(LOSS|LEAKAGE)\(.*", "", text), decoder)
    return (bare.decode(shots.detectors, bit_packed=True).predictions != shots.observables).any(axis=1).sum()


if __name__ == "__main__":
    for channel, decoder in product(CHANNELS, ("matching", "correlated_matching")):
        text = leaky_memory(channel)
        blind, aware = (sampler(text, decoder, herald).counts(DECODED_SHOTS).errors for herald in (0, 1))
        print(
            f"{channel}, {decoder}, errors in {DECODED_SHOTS:,}: {aware} with heralds, {blind} without, "
            f"{errors_without_model(text, decoder)} with no absences in the model",
            flush=True,
        )

"""`Decoder`, `sinter_decoders` and the decoded rows of `Sampler.sample`."""

import pickle
from collections import Counter
from dataclasses import fields

import numpy as np
import pymatching
import pytest
import sinter
import stim

from decoding.decoders import Answering
from matching.problems import memory_circuit, memory_model
from oracles.sampling import assert_binomial
from qecsweep import Decoder, InputError, Sampler, sinter_decoders
from qecsweep_kernels.estimators.scoring import arrays
from qecsweep_kernels.shots.records import on_host

CIRCUIT, MODEL = memory_circuit(3, 0.01, rounds=9), memory_model(3, 0.01, rounds=9)
EVENTS = CIRCUIT.compile_detector_sampler(seed=1).sample(3000)
EXPECTED = pymatching.Matching(MODEL).decode_batch(EVENTS).astype(bool)
LINE = stim.DetectorErrorModel("error(0.1) D0 L0\nerror(0.1) D0 D1\nerror(0.1) D1")


def packed(bits):
    return np.packbits(bits, axis=1, bitorder="little")


@pytest.fixture
def _small_batches(device, monkeypatch):
    monkeypatch.setitem(arrays.BATCH_BYTES, device, 20_000)


@pytest.mark.usefixtures("_small_batches")
@pytest.mark.parametrize("model", [CIRCUIT, str(CIRCUIT), MODEL], ids=["circuit", "text", "dem"])
def test_a_decoder_predicts_as_pymatching_does(device, model):
    decoder = Decoder(model, "matching", device=device, gaps=True)

    plain, dense = decoder.decode(EVENTS), decoder.decode(packed(EVENTS), bit_packed=True)

    assert (plain.predictions == EXPECTED)[plain.gaps > 0].all()
    assert (plain.gaps > 0).mean() > 0.9
    assert (dense.predictions == packed(plain.predictions)).all()
    assert not plain.discarded.any()
    assert decoder.decode(EVENTS[:0]).predictions.shape == (0, 1)


def test_gaps_are_likelihood_ratios_in_decibels():
    found = Decoder(LINE, gaps=True).decode([[0, 0], [1, 0], [1, 1]])
    assert (found.predictions.tolist(), found.gaps.tolist()) == ([[0], [1], [0]], [29, 10, 10])
    assert Decoder(LINE).decode([[0, 0]]).gaps is None


@pytest.mark.gpu
def test_cupy_arrays_stay_on_the_gpu():
    import cupy

    decoder = Decoder(MODEL, device="gpu")
    found = decoder.decode(cupy.asarray(EVENTS))

    assert isinstance(found.predictions, cupy.ndarray)
    assert (found.predictions.get() == decoder.decode(EVENTS).predictions).all()


def test_a_models_discard_lines_discard(device):
    circuit = "X_ERROR(0.1) 0 1\nM 0 1\nDISCARD rec[-2]\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    found = Decoder(circuit, device=device).decode(np.array([[1, 1], [0, 1], [0, 0]], bool))
    assert (found.discarded.tolist(), found.predictions[1:].tolist()) == ([1, 0, 0], [[1], [0]])


@pytest.mark.parametrize(
    ("detectors", "bit_packed", "message"),
    [
        ([0, 1], False, "a row for each shot"),
        ([[0, 1, 0]], False, "3 bits, but the model has 2 detectors"),
        ([[0, 3]], False, "neither 0 nor 1"),
        ([[0, -1]], False, "neither 0 nor 1"),
        ([[0.5, 1]], False, "float64"),
        ([[True]], True, "bool"),
        (np.array([[4]], np.uint8), True, "bits past the model's 2"),
    ],
)
def test_rows_of_another_form_are_refused(detectors, bit_packed, message):
    with pytest.raises(InputError, match=message):
        Decoder(LINE).decode(detectors, bit_packed=bit_packed)


def test_sinter_can_use_our_decoders():
    decoders = pickle.loads(pickle.dumps(sinter_decoders("cpu")))

    predicted = sinter.predict_observables(
        dem=MODEL, dets=EVENTS, decoder="qecsweep-matching", custom_decoders=decoders
    )

    assert (predicted == EXPECTED).all()
    assert all(name.startswith("qecsweep-") for name in decoders)


@pytest.mark.usefixtures("_small_batches")
@pytest.mark.parametrize("postselect", ["none", [0, 70]])
def test_sampled_rows_agree_with_the_counts_in_every_form(device, postselect):
    sampler = Sampler(CIRCUIT, decoder="matching", gaps=True, postselect=postselect, seed=1, device=device)

    counts, plain = sampler.counts(3000, 5), sampler.sample(3000, 5)
    dense, left = sampler.sample(3000, 5, bit_packed=True), sampler.sample(3000, 5, on_device=True)

    kept, wrong = ~plain.discarded, (plain.predictions != plain.observables)[:, 0]
    assert (counts.discards, counts.errors) == (plain.discarded.sum(), wrong[kept].sum())
    assert counts.custom_counts == Counter(
        f"{'CE'[int(w)]}{g}" for w, g in zip(wrong[kept], plain.gaps[kept], strict=True)
    )
    for name in ("detectors", "observables", "predictions"):
        assert (getattr(dense, name) == packed(getattr(plain, name)))[kept].all()
    for name in (field.name for field in fields(plain) if getattr(plain, field.name) is not None):
        assert (on_host(getattr(left, name)) == getattr(plain, name))[kept].all()
    assert isinstance(left.detectors, np.ndarray) == (device == "cpu")


def with_discards(events):
    return np.hstack([events & 0, events & 1])


def test_rows_that_the_decoder_discards_are_marked():
    shots = Sampler(LINE, decoder=Answering(with_discards), seed=1).sample(1000)
    assert shots.discarded.any()
    assert (shots.discarded == shots.detectors[:, 0]).all()


@pytest.mark.parametrize(("decoder", "discarded"), [("none", 0.1), ("matching", 0.028)])
def test_a_wrong_prediction_of_a_post_selected_observable_discards(device, decoder, discarded):
    model = LINE + stim.DetectorErrorModel("error(0.3) L1")
    sampler = Sampler(model, decoder=decoder, postselect_observables=0, seed=1, device=device)

    counts, shots = sampler.counts(50_000, 0), sampler.sample(50_000, 0)

    assert_binomial(counts.discards, 50_000, discarded)
    assert_binomial(counts.errors, 50_000 - counts.discards, 0.3)
    assert shots.discarded.sum() == counts.discards

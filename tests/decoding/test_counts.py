import math
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import sinter
import stim
from scipy.stats import binomtest, fisher_exact

from decoding.decoders import answering, engine_of, object_spec, sinter_style_mistakes
from matching.problems import SERIAL_TIERS, host_kernels, memory_circuit
from qecsweep import Sampler
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.external.users import DecoderFile
from qecsweep_kernels.decoders.matching import device as device_matching
from qecsweep_kernels.decoders.matching import stages as matching
from qecsweep_kernels.decoders.spec import DecoderSpec, decoder_spec
from qecsweep_kernels.decoders.stages import cache
from qecsweep_kernels.estimators.scoring import scorer
from qecsweep_kernels.estimators.scoring.counter import open_counter
from qecsweep_kernels.shots.counts import Counts

SURFACE = memory_circuit(5, 0.006)
TWO_CODES = """
X_ERROR(0.1) 0 1 2
X_ERROR(0.3) 3 4 5
EXP_VAL Z0
M 0 1 2 3 4 5
DETECTOR rec[-6] rec[-5]
DETECTOR rec[-5] rec[-4]
DETECTOR rec[-3] rec[-2]
DETECTOR rec[-2] rec[-1]
OBSERVABLE_INCLUDE(0) rec[-6]
OBSERVABLE_INCLUDE(1) rec[-1]
"""


def counts_of(circuit, spec, shots, device="cpu", **settings):
    return open_counter(engine_of(circuit, device, **settings), spec).counts(shots, 0)


def majority_fails(p):
    return 3 * p**2 * (1 - p) + p**3


def assert_rate(hits, trials, exact):
    assert binomtest(hits, trials, exact).pvalue > 1e-6, (hits / trials, exact)


@pytest.fixture
def gpu_engine(device, monkeypatch):
    """Opens an engine that takes the GPU's path, through the host's build of the kernels if need be."""
    if device == "gpu":
        return lambda circuit, **settings: engine_of(circuit, "gpu", **settings)
    if not shutil.which("c++"):
        pytest.skip("no C++ compiler")
    monkeypatch.setattr(matching, "gpu_kernels", host_kernels)
    monkeypatch.setattr(device_matching, "TIERS", SERIAL_TIERS)
    monkeypatch.setitem(cache.CACHE_BYTES, "gpu", 2**16)

    def emulated(circuit, **settings):
        engine = engine_of(circuit, **settings)
        return SimpleNamespace(
            program=engine.program,
            records=engine.records,
            postselects=engine.postselects,
            xp=np,
            device="gpu",
        )

    return emulated


@pytest.mark.parametrize("postselect", [(), (0, 13, 50)])
@pytest.mark.parametrize("name", ["pymatching", "pymatching-correlated", "vacuous"])
def test_counts_equal_those_of_decoding_every_shot(device, name, postselect):
    wrong = sinter_style_mistakes(SURFACE, sinter.BUILT_IN_DECODERS[name], 10_000, postselect=postselect)
    counts = counts_of(SURFACE, decoder_spec(name), 10_000, device, postselect=postselect)
    assert (counts.shots, counts.discards, counts.errors) == (10_000, 10_000 - len(wrong), wrong.sum())
    assert counts.errors > 0
    assert not counts.custom_counts


def test_the_error_rate_agrees_with_stim_and_pymatching(device):
    shots, circuit = 100_000, memory_circuit(3, 0.005)
    events, flips = circuit.compile_detector_sampler(seed=1).sample(shots, separate_observables=True)
    model = circuit.detector_error_model(decompose_errors=True)
    theirs = (sinter.predict_observables(dem=model, dets=events, decoder="pymatching") != flips).sum()
    ours = counts_of(circuit, decoder_spec("matching"), shots, device).errors
    assert fisher_exact([[ours, shots - ours], [theirs, shots - theirs]]).pvalue > 1e-6


@pytest.mark.parametrize("name", ["pymatching", "matching"])
def test_batches_shards_and_a_tiny_cache_change_no_count(device, monkeypatch, name):
    spec, circuit = decoder_spec(name, {"gaps": True}), memory_circuit(3, 0.01)
    whole = counts_of(circuit, spec, 9000, device)
    monkeypatch.setitem(scorer.BATCH_BYTES, device, 20_000)
    monkeypatch.setitem(cache.CACHE_BYTES, device, 200)
    pieces = open_counter(engine_of(circuit, device), spec)
    assert sum((pieces.counts(3000, offset) for offset in (6000, 0, 3000)), Counts()) == whole


def test_a_decoder_with_stragglers_gets_longer_batches_and_the_same_counts(monkeypatch):
    monkeypatch.setitem(scorer.BATCH_BYTES, "cpu", 2400)  # 100 shots
    sampler = Sampler(memory_circuit(3, 0.01), decoder="relay", seed=1, device="cpu")
    decoder, sizes = sampler._counter.scorer.decoder, []
    usual, decode = sampler.counts(1000, 0), decoder.decode
    monkeypatch.setattr(decoder, "has_stragglers", True)
    monkeypatch.setattr(decoder, "decode", lambda rows: sizes.append(len(rows)) or decode(rows))

    assert sampler.counts(1000, 0) == usual
    assert sizes == [400, 400, 200]


def test_only_scored_observables_count_as_errors(device):
    shots = 50_000
    both, second = (
        counts_of(TWO_CODES, decoder_spec("matching"), shots, device, observables=scored)
        for scored in (None, (1,))
    )
    assert second.observable_errors == both.observable_errors
    assert second.errors == both.observable_errors[1]
    assert_rate(both.observable_errors[0], shots, majority_fails(0.1))
    assert_rate(both.errors, shots, 1 - (1 - majority_fails(0.1)) * (1 - majority_fails(0.3)))


def test_expectation_values_are_summed_over_kept_shots(device):
    plain, decoded = (
        counts_of(TWO_CODES, decoder_spec(name), 5000, device, postselect=(0,))
        for name in ("none", "matching")
    )
    assert decoded.discards == plain.discards > 0
    assert decoded.exp_val_sum == pytest.approx(plain.exp_val_sum)
    assert decoded.exp_val_square_sum == pytest.approx(plain.exp_val_square_sum)


def test_the_gap_histogram_of_a_repetition_code(device):
    shots, p = 50_000, 0.1
    counts = counts_of(TWO_CODES, decoder_spec("matching", {"gaps": True}), shots, device, observables=(0,))
    near, far = (round(n * 10 * math.log10((1 - p) / p)) for n in (1, 3))
    exact = {
        f"C{far}": (1 - p) ** 3,
        f"C{near}": 3 * p * (1 - p) ** 2,
        f"E{near}": 3 * p**2 * (1 - p),
        f"E{far}": p**3,
    }
    assert counts.custom_counts.keys() == exact.keys()
    assert sum(counts.custom_counts.values()) == shots
    assert counts.custom_counts[f"E{near}"] + counts.custom_counts[f"E{far}"] == counts.errors
    for key, chance in exact.items():
        assert_rate(counts.custom_counts[key], shots, chance)


def test_gaps_change_no_prediction(gpu_engine):
    plain, with_gaps = (
        open_counter(gpu_engine(SURFACE), decoder_spec("matching", {"gaps": gaps})).counts(5000, 0)
        for gaps in (False, True)
    )
    assert plain.errors == with_gaps.errors > 0
    assert not plain.custom_counts


@pytest.mark.parametrize("name", ["matching", "pymatching", "vacuous"])
@pytest.mark.parametrize(
    ("text", "discards", "errors"),
    [
        ("M 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]", 0, 0),
        ("X_ERROR(1) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]", 0, 10),
        ("X_ERROR(0.999999999) 0\nM 0\nDISCARD rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]", 10, 0),
        ("X_ERROR(0.1) 0\nM 0\nDETECTOR rec[-1]", 0, 0),
    ],
    ids=["no noise", "no detector", "none kept", "no observable"],
)
def test_degenerate_circuits_are_counted(gpu_engine, name, text, discards, errors):
    counts = open_counter(
        gpu_engine(text), decoder_spec(name, {} if name == "vacuous" else {"gaps": True})
    ).counts(10, 0)
    # Only a decoder that predicts nothing misses a flip that is certain.
    assert (counts.shots, counts.discards, counts.errors) == (10, discards, errors * (name == "vacuous"))


def test_the_decoder_sees_each_syndrome_once_and_no_discarded_one(device):
    seen = []

    def remember(events):
        seen.extend(events[:, 0].tolist())
        return np.zeros((len(events), 1), np.uint8)

    decoded = open_counter(engine_of(TWO_CODES, device, postselect=(0,)), answering(remember))
    decoded.counts(5000, 0)
    decoded.counts(5000, 5000)
    assert sorted(seen) == list(range(0, 16, 2))


def test_an_extra_byte_discards_the_shot(device):
    spec = answering(lambda events: np.hstack([events & 0, events & 1]))
    assert counts_of(TWO_CODES, spec, 5000, device) == counts_of(
        TWO_CODES, DecoderSpec(), 5000, device, postselect=(0,)
    )


def test_the_empty_syndrome_gets_the_decoders_own_prediction():
    spec = answering(lambda events: np.ones((len(events), 1), np.uint8))
    assert counts_of(memory_circuit(3, 0), spec, 10).errors == 10


def test_one_decoder_object_is_compiled_for_each_point():
    spec = object_spec(sinter.BUILT_IN_DECODERS["pymatching"])
    for circuit in (memory_circuit(3, 0.01), SURFACE):
        assert counts_of(circuit, spec, 2000) == counts_of(circuit, decoder_spec("pymatching"), 2000)


def test_a_users_file_may_hold_a_decoder_that_only_reads_files():
    source = """
import dataclasses, sinter

@dataclasses.dataclass
class ThroughFiles(sinter.Decoder):
    name: "str"

    def decode_via_files(self, **paths):
        sinter.BUILT_IN_DECODERS[self.name].decode_via_files(**paths)

def decoders():
    return {"mine": ThroughFiles("pymatching")}
"""
    spec = decoder_spec("mine.py:decoders", code=DecoderFile(source, "decoders"))
    assert counts_of(SURFACE, spec, 1000) == counts_of(SURFACE, decoder_spec("pymatching"), 1000)


def test_chromobius_decodes_a_colour_code():
    chromobius = pytest.importorskip("chromobius")
    # The Steane code, with colour and basis as each detector's fourth coordinate.
    faces = [(0, 1, 2, 3), (1, 2, 4, 5), (2, 3, 5, 6)]
    circuit = stim.Circuit("X_ERROR(0.05) 0 1 2 3 4 5 6\nM 0 1 2 3 4 5 6")
    for colour, face in enumerate(faces):
        circuit.append("DETECTOR", [stim.target_rec(q - 7) for q in face], [colour, 0, 0, 3 + colour])
    circuit.append("OBSERVABLE_INCLUDE", [stim.target_rec(q - 7) for q in range(7)], 0)
    counts = counts_of(circuit, decoder_spec("chromobius"), 20_000)
    assert (
        counts.errors
        == sinter_style_mistakes(circuit, chromobius.sinter_decoders()["chromobius"], 20_000).sum()
    )
    assert 0 < counts.errors < counts_of(circuit, DecoderSpec(), 20_000).errors / 4


def test_coherent_noise_is_twirled_for_the_decoder_only():
    # Two rotations add as amplitudes. Their twirls would add as probabilities, to half as much.
    text = TWO_CODES.replace("X_ERROR(0.1) 0 1 2", "R_X(0.1) 0 1 2\nR_X(0.1) 0 1 2")
    counts = counts_of(text, decoder_spec("pymatching"), 50_000, observables=(0,))
    assert_rate(counts.errors, 50_000, majority_fails(math.sin(math.pi * 0.1) ** 2))


@pytest.mark.parametrize("as_dem", [False, True])
def test_a_t_circuit_is_decoded_with_the_users_model(as_dem):
    proxy = TWO_CODES.replace("EXP_VAL Z0\n", "")
    model = str(stim.Circuit(proxy).detector_error_model()) if as_dem else parse_circuit(proxy)
    text = "H 0\nT 0\nT_DAG 0\nH 0" + TWO_CODES
    counts = counts_of(text, decoder_spec("pymatching", model=model), 50_000, observables=(0,))
    assert_rate(counts.errors, 50_000, majority_fails(0.1))

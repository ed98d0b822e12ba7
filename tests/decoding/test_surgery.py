"""Windows through a merge and a split, where rounds differ in their detectors, against the whole graph."""

import numpy as np
import pymatching
import pytest
from scipy.stats import fisher_exact

from oracles.surgery import merge_and_split
from qecsweep import Decoder, Sampler
from qecsweep_kernels.circuit import size
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.windows import Timeline


def whole_graph(circuit, shots):
    """Stim's shots, and those in which PyMatching errs."""
    events, flips = circuit.compile_detector_sampler(seed=1).sample(shots, separate_observables=True)
    peer = pymatching.Matching.from_detector_error_model(circuit.detector_error_model(decompose_errors=True))
    return events, flips, (peer.decode_batch(events) != flips).any(axis=1)


def test_a_surgery_has_about_a_layer_for_each_round():
    model = merge_and_split(5, 0.01, 5).detector_error_model(decompose_errors=True)

    assert Timeline(ErrorModel(str(model), "edges")).num_layers in (16, 17)


def test_windows_through_a_surgery_err_where_the_whole_graph_does(device):
    circuit = merge_and_split(5, 0.015, 5)
    events, flips, whole = whole_graph(circuit, 5000)

    def wrong(window, commit):
        stage = {"name": "windows", "stage": "matching", "window": window, "commit": commit}
        return (Decoder(circuit, stage, device=device).decode(events).predictions != flips).any(axis=1)

    assert whole.sum() > 100
    assert wrong(7, 2).sum() == pytest.approx(whole.sum(), rel=0.1)
    assert wrong(2, 1).sum() > 1.2 * whole.sum()


def test_a_long_merge_is_streamed(monkeypatch, device):
    circuit = merge_and_split(3, 0.01, 200)
    whole = int(np.sum(whole_graph(circuit, 5000)[2]))
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 10_000)

    counts = Sampler(circuit, decoder="matching", seed=1, device=device).counts(5000)

    assert any("windows" in key for key in counts.custom_counts)
    assert whole > 100
    assert fisher_exact([[errors, 5000 - errors] for errors in (counts.errors, whole)]).pvalue > 1e-3

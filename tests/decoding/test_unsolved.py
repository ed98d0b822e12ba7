"""A shot that a decoder cannot explain is one unsolved shot, whatever the decoder."""

from itertools import product

import numpy as np
import pytest
import stim

from belief.problems import random_model
from decoding.registry import NEED_COORDINATES, every_decoder
from matching.problems import memory_model
from qecsweep import Decoder
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.parities import even_sets

RING = "error(0.1) D0 D1 L0\nerror(0.1) D1 D2\nerror(0.1) D2 D3\nerror(0.1) D3 D0\ndetector D4"


@pytest.mark.parametrize("name", every_decoder(but=(*NEED_COORDINATES, "vacuous")))
def test_only_the_shot_that_nothing_explains_is_unsolved(name, device):
    events = [[1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0, 1, 1, 0, 0], [1, 1, 1, 0, 0], [1, 1, 0, 0, 1]]

    found = Decoder(stim.DetectorErrorModel(RING), name, device=device).decode(events)

    assert found.unsolved.tolist() == [False, True, False, True, False]  # no error flips D4, so it is ignored
    assert found.predictions[~found.unsolved, 0].tolist() == [True, False, True]


@pytest.mark.parametrize("seed", range(30))
def test_the_even_sets_tell_just_the_syndromes_that_errors_explain(seed):
    degrees = [(2,), (2, 4), (3, 4), (1, 2, 3), (4,)][seed % 5]
    errors = ErrorModel(random_model(seed, 9, 4 + seed % 7, 0.1, degrees), "whole").merged_errors
    subsets = np.array(list(product((0, 1), repeat=len(errors))))
    explained = {tuple(row) for row in subsets @ errors.detectors.toarray() % 2}
    syndromes = np.array(list(product((0, 1), repeat=9))) * errors.is_flipped

    is_even = ~(syndromes @ even_sets(errors).toarray() % 2).any(axis=1)

    assert is_even.tolist() == [tuple(row) in explained for row in syndromes]


def test_a_search_that_tesseract_gives_up_is_unsolved():
    library = pytest.importorskip("tesseract_decoder")
    model = memory_model(5, 0.01)
    events = model.compile_sampler(seed=1).sample(60)[0]
    options = {"pqlimit": 400, "det_beam": 20, "beam_climbing": False, "num_det_orders": 0}
    peer = library.TesseractSinterDecoder(**options).compile_decoder_for_dem(dem=model).decoder

    found = Decoder(model, "tesseract", device="cpu", **options).decode(events)

    gave_up = [(peer.decode(shot), peer.low_confidence_flag)[1] for shot in events]
    assert 5 < sum(gave_up) < 55
    assert (found.unsolved == gave_up).mean() > 0.9  # the order of the errors breaks ties


@pytest.mark.parametrize("name", every_decoder(but=(*NEED_COORDINATES, "vacuous")))
def test_an_error_listed_several_times_counts_as_their_sum(name):
    model = stim.DetectorErrorModel("error(0.05) D0 D1\n" * 4 + "error(0.25) D0 L0\nerror(0.25) D1")
    assert not Decoder(model, name, device="cpu").decode([[1, 1]]).predictions.any()

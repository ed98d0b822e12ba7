import itertools

import numpy as np
import pytest
import stim

from belief.problems import PAPERS, compiled, errors_of, random_model, shots_of
from qecsweep_kernels.decoders.beam.stages import _GuidedSearch
from qecsweep_kernels.decoders.belief.graph import TYPICAL_PRIOR, WEIGHT_PARTS, tanner_graph
from qecsweep_kernels.decoders.belief.greedy import HostGreedy, greedy_tables
from qecsweep_kernels.decoders.spec import decoder_spec
from qecsweep_kernels.decoders.stages.interface import Decoded
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import from_words, pack

NAMES = ["relay", "belief_propagation"]


def matrices(text):
    """The check matrix and the weights, from Stim's own reading of the model."""
    model = stim.DetectorErrorModel(text)
    errors = [line for line in model if line.type == "error"]
    checks = np.zeros((len(errors), model.num_detectors), int)
    for row, error in zip(checks, errors, strict=True):
        row[[target.val for target in error.targets_copy() if target.is_relative_detector_id()]] = 1
    chances = np.array([error.args_copy()[0] for error in errors])
    return checks, np.log((1 - chances) / chances)


@pytest.mark.parametrize("name", NAMES)
def test_every_converged_correction_reproduces_its_syndrome(name):
    text = random_model(1, 60, 200, 0.04, observables=None) + "\nerror(0.8) D3 D4 L200"
    syndromes, _ = shots_of(text, 600)
    options = PAPERS | {"legs": 3} if name == "relay" else {}
    decoded = compiled(text, name, one_basis=False, **options).decode(syndromes)

    explained = from_words(decoded.predictions, 201, False, np) @ matrices(text)[0] % 2
    np.testing.assert_array_equal((pack(explained == 1) != syndromes).any(axis=1), decoded.unsolved)
    assert decoded.unsolved.any() if name == "relay" else decoded.custom_counts["unconverged"] > 50
    assert decoded.unsolved.mean() < (0.5 if name == "relay" else 1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_an_answer_does_not_depend_on_the_other_shots(name):
    text = random_model(2, 80, 300, 0.03)
    syndromes, _ = shots_of(text, 100)
    decoder = compiled(text, name)
    together = decoder.decode(syndromes).predictions
    np.testing.assert_array_equal(decoder.decode(syndromes[::-1]).predictions[::-1], together)
    np.testing.assert_array_equal(decoder.decode(syndromes[37:38]).predictions, together[37:38])


def covered(text, syndromes, corrections, bounds):
    """Which rows the greedy stage leaves, with a slack of one typical fault."""
    errors = errors_of(text)
    greedy = HostGreedy(greedy_tables(tanner_graph(errors), errors.errors.detectors.shape[1]))
    return greedy.run(syndromes, TYPICAL_PRIOR * WEIGHT_PARTS, corrections, bounds)


def test_the_greedy_stage_keeps_only_solutions_close_to_the_lightest():
    text = random_model(3, 9, 16, 0.02, (1, 2, 3), observables=None)
    checks, weights = matrices(text)
    subsets = np.array(list(itertools.product((0, 1), repeat=16)))
    lightest = np.full(2**9, np.inf)
    np.minimum.at(lightest, pack(subsets @ checks % 2 == 1)[:, 0], subsets @ weights)
    syndromes, corrections = np.arange(2**9, dtype=np.uint64)[:, None], np.zeros((2**9, 1), np.uint64)

    bounds = np.zeros(2**9, np.int32)

    kept = ~covered(text, syndromes, corrections, bounds)

    found = from_words(corrections, 16, False, np) @ weights
    assert 30 < kept.sum() < 400
    typical = np.average(weights, weights=1 / (1 + np.exp(weights)))
    assert (bounds * typical / (TYPICAL_PRIOR * WEIGHT_PARTS) <= lightest * 1.02).all()
    assert (found[kept] * 11 / 12 <= lightest[kept] * 1.02).all()  # weights are rounded to 2%


def test_the_greedy_stage_repairs_a_detector_that_two_faults_flipped_back():
    faults = ["D0 D1 D2 D5", "D3 D5", "D0 D1 D2", "D4 D5"]  # the first two happen, and the third tempts
    text = "\n".join(f"error(0.01) {flipped} L{index}" for index, flipped in enumerate(faults))
    correction = np.zeros((1, 1), np.uint64)
    assert not covered(text, np.uint64([[0b1111]]), correction, np.zeros(1, np.int32))
    assert correction == 0b11


def test_noise_on_the_priors_frees_shots_that_are_stuck():
    # Without memory, two errors that look alike are both taken or both left, for ever.
    text, options = "error(0.1) D0 L0\nerror(0.1) D0 L1", PAPERS | {"first_memory": 0}
    options |= {"least_memory": 0, "most_memory": 0, "legs": 40}
    plain, noisy = (compiled(text, "relay", prior_noise=noise, **options) for noise in (0, 0.7))
    assert plain.decode(np.uint64([[1]])).unsolved.all()
    assert not noisy.decode(np.uint64([[1]])).unsolved.any()


@pytest.mark.parametrize("order", [0, 6])
def test_ordered_statistics_agree_with_ldpc(order):
    ldpc = pytest.importorskip("ldpc")
    text = random_model(4, 30, 90, 0.05, (2, 3, 4), observables=None)
    checks, weights = matrices(text)
    syndromes, _ = shots_of(text, 150)
    peer = ldpc.BpOsdDecoder(
        checks.T.astype(np.uint8),
        error_channel=list(1 / (1 + np.exp(weights))),
        max_iter=2,
        bp_method="minimum_sum",
        ms_scaling_factor=0.75,
        osd_method="osd_cs" if order else "osd_0",
        osd_order=order,
    )
    theirs = np.array([peer.decode(row.astype(np.uint8)) for row in from_words(syndromes, 30, False, np)])

    decoder = compiled(text, "belief_propagation", iterations=2, scaling=0.75, order=order, one_basis=False)
    decoded = decoder.decode(syndromes)

    ours = from_words(decoded.predictions, 90, False, np)
    assert decoded.custom_counts["unconverged"] > 100
    assert (ours == theirs).all(axis=1).mean() > 0.8  # our marginals are rounded
    assert (ours @ weights).mean() < (theirs @ weights).mean() * 1.02


@pytest.mark.parametrize("name", NAMES)
def test_an_unsolved_shot_can_be_discarded(name):
    decoded = compiled("error(0.1) D0 D1 L0", name, unsolved="discard").decode(np.uint64([[0], [1], [3]]))
    assert decoded.unsolved.tolist() == decoded.discarded.tolist() == [False, True, False]


def test_relay_solves_every_shot_that_errors_explain(monkeypatch):
    def losing_every_state(self, syndromes, priors=None):
        zeros = np.zeros(len(syndromes), np.int32)
        return Decoded(np.zeros((len(syndromes), 5), np.uint64), zeros, unsolved=zeros == 0, weights=zeros)

    monkeypatch.setattr(_GuidedSearch, "decode", losing_every_state)
    text = random_model(1, 90, 300, 0.06, (2, 3, 4), observables=None)
    syndromes, _ = shots_of(text, 200)

    decoded = compiled(text, "relay", legs=1).decode(syndromes)

    assert decoded.custom_counts["to ordered statistics"] > 50
    assert not decoded.unsolved.any()
    explained = from_words(decoded.predictions, 300, False, np) @ matrices(text)[0] % 2
    np.testing.assert_array_equal(pack(explained == 1), syndromes)


def kept_detectors(text):
    return np.flatnonzero(errors_of(text).own_basis[0].errors.is_flipped).tolist()


def memory(task):
    noise = {"after_clifford_depolarization": 0.001, "before_measure_flip_probability": 0.001}
    return stim.Circuit.generated(task, distance=5, rounds=3, **noise)


@pytest.mark.parametrize("basis", "xz")
def test_the_basis_is_found_without_coordinates(basis):
    circuit = memory(f"surface_code:rotated_memory_{basis}")
    places = {index: tuple(place) for index, place in circuit.get_detector_coordinates().items()}
    # Only the observable's own basis has detectors in the first round.
    expected = [index for index, (x, y, _) in places.items() if (x, y, 0) in places.values()]
    text = "\n".join(str(line) for line in circuit.detector_error_model().flattened() if line.type == "error")
    assert kept_detectors(text) == expected


def test_a_likely_error_is_not_taken_for_the_product_of_two_rare_ones():
    text = "error(1e-6) D0\nerror(1e-6) D1\nerror(0.01) D1 L0\nerror({}) D0 D1"
    assert kept_detectors(text.format(1e-6)) == [1]
    assert kept_detectors(text.format(0.3)) == [0, 1]


def test_a_model_that_mixes_its_bases_keeps_every_detector():
    model = memory("color_code:memory_xyz").detector_error_model()
    assert len(kept_detectors(str(model))) == model.num_detectors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"least_memory": 0.9, "most_memory": 0.1}, "above most_memory"),
        ({"iterations": 0}, "iterations is 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        decoder_spec("relay", options)

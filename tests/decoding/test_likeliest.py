"""Decoders against brute force: on small models, and on every set of faults below half the distance."""

from itertools import combinations, product

import numpy as np
import pytest
import stim
from scipy.stats import binomtest

from belief.problems import compiled, random_model, shots_of
from decoding.registry import NEED_COORDINATES, every_decoder
from matching.problems import memory_circuit
from qecsweep import Decoder, InputError, Sampler
from qecsweep.codes.generators import GENERATORS
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.decoders.beam.stages import Beam
from qecsweep_kernels.decoders.belief.screen import Screen
from qecsweep_kernels.decoders.belief.stages import Relay, Screening
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.spec import decoder_spec
from qecsweep_kernels.decoders.stages.composed import Confirming
from qecsweep_kernels.decoders.stages.interface import DecodingTask, Target
from qecsweep_kernels.shots.bits import pack

SUMMING = ["best", "beam"]
COLOUR = GENERATORS["color_code:superdense_memory_z"](d=5, rounds=2).replace("{p}", "0.001")


def matrices(model):
    errors = ErrorModel(str(model), "whole").merged_errors
    return errors.detectors.toarray(), errors.observables.toarray(), errors.probabilities


def class_chances(text):
    """The syndromes that errors explain, and by class the chance of all sets and of the likeliest."""
    detectors, observables, chances = matrices(text)
    sets = np.array(list(product((0, 1), repeat=len(chances))))
    syndromes, rows = np.unique(sets @ detectors % 2, axis=0, return_inverse=True)
    places = rows.ravel(), sets @ observables % 2 @ (1 << np.arange(observables.shape[1]))
    total, likeliest = np.zeros((2, len(syndromes), 1 << observables.shape[1]))
    np.add.at(total, places, each := np.where(sets, chances, 1 - chances).prod(axis=1))
    np.maximum.at(likeliest, places, each)
    return syndromes, total, likeliest


def small_model(seed, degrees):
    return random_model(seed, 3 + seed % 4, 3 + seed % 8, 0.02, degrees) + "\nlogical_observable L1"


@pytest.mark.parametrize("name", every_decoder(but=(*NEED_COORDINATES, "vacuous")))
@pytest.mark.filterwarnings("ignore:The code has distance 2", "ignore:.*ignores heralds")
def test_a_small_model_gets_its_likeliest_errors(name):
    """Or their likeliest class. Heuristics that papers quote are held to most of the chance, as they are."""
    is_heuristic = name in (
        "belief_propagation",
        "bposd",
        "bplsd",
        "hypergraph_union_find",
        "mw_parity_factor",
    )
    is_matching = decoder_spec(name).abilities.form == "edges"
    missed = []
    for seed in range(40):
        text = small_model(seed, (1, 2) if is_matching else (1, 2, 3))
        syndromes, total, likeliest = class_chances(text)
        found = Decoder(stim.DetectorErrorModel(text), name, device="cpu").decode(syndromes)
        chosen = np.arange(len(syndromes)), found.predictions @ [1, 2]
        is_best = [chances[chosen] > 0.9 * chances.max(axis=1) for chances in (total, likeliest)]
        if is_matching and len(ErrorModel(text, "edges").ambiguity.edges):
            continue
        missed.append(total.sum(axis=1)[~(is_best[0] | is_best[1]) | found.unsolved].sum())
    assert len(missed) > 10
    assert np.mean(missed) <= (0.01 if is_heuristic else 0)


@pytest.mark.parametrize("name", [*SUMMING, "relay", "belief_propagation"])
@pytest.mark.parametrize("seed", range(3, 40, 8))
def test_the_gap_is_the_odds_of_the_class(name, seed, device):
    text = random_model(seed, 5, 12, 0.05, (1, 2, 3)) + "\nlogical_observable L1"
    syndromes, total, _ = class_chances(text)
    options = {"width": 128} if name == "beam" else {}

    found = Decoder(stim.DetectorErrorModel(text), name, gaps=True, device=device, **options).decode(
        syndromes
    )

    own = total[np.arange(len(total)), found.predictions @ [1, 2]]
    is_best = own == total.max(axis=1)
    exact = 10 * np.log10(own / (total.sum(axis=1) - own)).clip(0)
    assert is_best.all() or name not in SUMMING
    assert found.gaps[exact < 30] == pytest.approx(exact[exact < 30], abs=1)


def test_a_search_and_its_ensemble_doubt_the_shots_with_a_rival_within_the_gap():
    text = random_model(11, 6, 12, 0.05, (1, 2, 3)) + "\nlogical_observable L1"
    syndromes, total, _ = class_chances(text)
    exact = 10 * np.log10(total.max(axis=1) / (total.sum(axis=1) - total.max(axis=1)))
    is_clear = abs(exact - 8) > 0.5
    search = {"width": 256, "rival_gap": 8}
    members = [{"name": "beam", "width": 256}, {"name": "beam", **search}]

    for decoder in (compiled(text, "beam", **search), compiled(text, "ensemble", members=members)):
        doubtful = decoder.decode(pack(syndromes == 1)).doubtful
        assert 5 < doubtful.sum() < len(doubtful) - 5
        assert (doubtful == (exact < 8))[is_clear].all()


@pytest.mark.parametrize(("d", "p", "is_long"), [(5, 0.004, False), (9, 0.012, True)])
def test_best_searches_the_close_calls_of_a_long_code_widely(d, p, is_long):
    circuit = GENERATORS["color_code:superdense_memory_z"](d=d, rounds=2).replace("{p}", str(p))
    text = str(stim.Circuit(circuit).detector_error_model())
    syndromes, _ = shots_of(text, 300)
    gaps = compiled(text, "beam", gaps=True).decode(syndromes).gaps
    close = syndromes[(gaps > 5) & (gaps < 10)][:10]

    handed_on = compiled(text, "best").decode(close).custom_counts

    assert len(close) == 10
    assert (handed_on.get("to beam 1024", 0) > 5) == is_long


@pytest.mark.parametrize("name", ["best", "relay"])
def test_a_shot_is_wrong_about_as_often_as_its_gap_says(name, device):
    noisy = GENERATORS["bivariate_bicycle:memory_z"](code="bb72", rounds=1).replace("{p}", "0.007")
    shots = Sampler(noisy, decoder=name, gaps=True, seed=1, device=device).sample(
        1000 if device == "cpu" else 10**4
    )
    wrong = (shots.predictions != shots.observables).any(axis=1)
    for low, high in ((1, 6), (6, 15), (15, 10**4)):
        rows = (shots.gaps >= low) & (shots.gaps < high)
        said = np.mean(1 / (1 + 10 ** (shots.gaps[rows] / 10)))
        interval = binomtest(int(wrong[rows].sum()), int(rows.sum())).proportion_ci(0.999)
        assert interval.low / 2 < said < interval.high * 2


def with_equal_chances(circuit, p):
    """Then the fewest faults are the likeliest, as the distance assumes."""
    detectors, observables, _ = matrices(stim.Circuit(str(circuit)).detector_error_model())
    lines = [
        " ".join(
            [f"error({p})", *(f"D{i}" for i in lit.nonzero()[0]), *(f"L{i}" for i in flipped.nonzero()[0])]
        )
        for lit, flipped in zip(detectors, observables, strict=True)
    ]
    return stim.DetectorErrorModel("\n".join(lines)), detectors.astype(bool), observables.astype(bool)


@pytest.mark.parametrize("confirms", [False, True])
def test_the_screen_is_sure_of_no_wrong_answer_to_any_pair_of_faults(confirms):
    model, detectors, observables = with_equal_chances(COLOUR, 1e-14)
    one, other = np.triu_indices(len(detectors), 1)
    lit, flipped = (rows[one] ^ rows[other] for rows in (pack(detectors), pack(observables)))
    task = DecodingTask(ErrorModel(str(model), "heralded"), (0,))

    found = Screening(confirms=confirms).compile(task, Target("cpu", np)).decode(lit)

    is_sure = ~found.flags("doubtful", "unsolved")
    assert is_sure.mean() > 0.5
    assert (found.predictions == flipped)[is_sure].all()


@pytest.mark.parametrize("name", ["best", "relay"])
@pytest.mark.parametrize("p", [1e-5, 1e-14])
def test_pairs_of_faults_are_corrected_at_distance_five(name, p, device):
    """All pairs on a GPU. On the CPU, some of those in which a detector cancels, which are the hard ones."""
    model, detectors, observables = with_equal_chances(COLOUR, p)
    pairs = np.array(list(combinations(range(len(detectors)), 2)))
    if device == "cpu":
        pairs = np.random.default_rng(1).permutation(pairs)[:20_000]
        pairs = pairs[(detectors[pairs[:, 0]] & detectors[pairs[:, 1]]).any(axis=1)][:1500]
    found = Decoder(model, name, device=device).decode(np.logical_xor.reduce(detectors[pairs], axis=1))
    assert (found.predictions == np.logical_xor.reduce(observables[pairs], axis=1)).all()


@pytest.mark.parametrize("name", every_decoder(but=(*NEED_COORDINATES, "vacuous")))
def test_every_fault_is_corrected_at_distance_three(name):
    """An adapter is what its library is, and PyMatching's correlations miss some faults in 4 rounds."""
    circuit = memory_circuit(3, 0.001, rounds=4 if decoder_spec(name).abilities.is_ours else 2)
    detectors, observables, _ = matrices(circuit.detector_error_model())
    assert (Decoder(circuit, name, device="cpu").decode(detectors).predictions == observables).all()


@pytest.mark.parametrize("p", [1e-5, 1e-9])
def test_best_corrects_the_pairs_of_faults_that_mislead_pymatchings_correlations(p, device):
    circuit = memory_circuit(5, p, rounds=3)
    faults = matrices(circuit.detector_error_model())[:2]
    pairs = np.random.default_rng(0).integers(len(faults[0]), size=(50_000, 2))
    detectors, observables = (np.logical_xor.reduce(rows.astype(bool)[pairs], axis=1) for rows in faults)
    wrong = (
        Decoder(circuit, "pymatching-correlated", device=device).decode(detectors).predictions != observables
    )
    rows = wrong.any(axis=1)

    assert rows.sum() > 30
    assert (
        Decoder(circuit, "best", device=device).decode(detectors[rows]).predictions == observables[rows]
    ).all()


def test_best_makes_fewer_errors_than_correlated_matching(device):
    def errors(name):
        return (
            Sampler(memory_circuit(5, 0.009, rounds=2), decoder=name, seed=1, device=device)
            .counts(12_000)
            .errors
        )

    assert errors("best") < errors("correlated_matching") < errors("matching")


def test_a_handover_takes_each_answer_from_the_stage_that_had_the_shot(device):
    circuit = memory_circuit(3, 0.01)
    events = circuit.compile_detector_sampler(seed=1).sample(500)
    first, then = (
        Decoder(circuit, name, gaps=True, device=device).decode(events) for name in ("matching", "beam")
    )

    found = Decoder(
        circuit, "handover", first="matching", then="beam", below_gap=12, gaps=True, device=device
    ).decode(events)

    is_handed = first.gaps < 12
    assert 20 < is_handed.sum() < 400
    assert (found.gaps == np.where(is_handed, then.gaps, first.gaps)).all()
    assert (found.predictions == np.where(is_handed[:, None], then.predictions, first.predictions)).all()


def test_the_screen_of_best_also_doubts_the_shots_that_only_its_second_pass_solves():
    circuit = GENERATORS["color_code:superdense_memory_z"](d=9, rounds=3).replace("{p}", "0.003")
    text = str(stim.Circuit(circuit).detector_error_model())
    task, cpu = DecodingTask(ErrorModel(text, "heralded"), (0,)), Target("cpu", np)
    screens = (Screen(task, Relay().plan(), cpu, one_basis) for one_basis in (True, False))

    first_pass, usual, strict = (
        stage.decode(shots_of(text, 1000)[0]) for stage in (*screens, Screening().compile(task, cpu))
    )

    assert (first_pass.unsolved & ~usual.doubtful).any()
    assert (strict.doubtful == usual.doubtful | first_pass.unsolved).all()


def test_a_judge_settles_only_the_doubted_answers_that_it_shares_and_is_sure_of():
    text = str(stim.Circuit(COLOUR.replace("0.001", "0.01")).detector_error_model())
    task, cpu = DecodingTask(ErrorModel(text, "heralded"), (0,)), Target("cpu", np)
    stages = Screening(), Beam(rival_gap=5), Confirming(first=Screening(), judge=Beam(rival_gap=5))

    first, judged, both = (stage.compile(task, cpu).decode(shots_of(text, 500)[0]) for stage in stages)

    differs = (first.predictions != judged.predictions).any(axis=1)
    reasons = np.array([first.unsolved, differs, judged.doubtful]) & first.doubtful
    assert (both.predictions == first.predictions).all()
    assert (both.doubtful == reasons.any(axis=0)).all()
    assert (reasons & (reasons.sum(axis=0) == 1)).any(axis=1).all()
    assert both.doubtful.sum() < first.doubtful.sum()
    assert both.custom_counts == {"to beam 64": (first.doubtful & ~first.unsolved).sum()}


def test_an_id_hashes_the_whole_tree(monkeypatch):
    def point_id(then):
        config = {"generator": "repetition_code:memory", "grid": {"d": 3, "p": 0.1}, "stop": {"max_shots": 1}}
        return read_sweep(config | {"decoder": {"name": "handover", "first": "matching", "then": then}})[
            0
        ].point_id

    plain = point_id("beam")
    assert point_id({"name": "beam", "width": 64}) == plain
    assert len({plain, point_id({"name": "beam", "width": 128}), point_id("relay")}) == 3
    monkeypatch.setattr(type(decoder_spec("beam").stage), "revision", 99)
    assert point_id("beam") != plain


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("handover", {"first": "matching"}, "then: Field required"),
        ("handover", {"first": "bposd", "then": "beam", "below_gap": 3}, "below_gap needs"),
        ("handover", {"first": "matching", "then": "vacuous", "gaps": True}, "in each part"),
        ("handover", {"first": "matchng", "then": "beam"}, "Did you mean 'matching'"),
        ("ensemble", {"members": ["matching"]}, "must weigh its answers"),
        ("beam", {"width": 100}, "power of two"),
    ],
)
def test_a_bad_tree_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        decoder_spec(name, options)

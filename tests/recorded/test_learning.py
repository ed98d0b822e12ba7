"""Learned rates are those of the model that made the shots, and never those of the shots that they decode."""

from pathlib import Path

import numpy as np
import pymatching
import pytest
import stim

from harness.in_process import run
from qecsweep import InputError
from qecsweep.config.sweep import load_sweep, read_sweep
from qecsweep_kernels.estimators.learning.correlations import missing_correlations
from qecsweep_kernels.estimators.learning.learner import FOLDS, REVISION, Learner
from qecsweep_kernels.estimators.learning.structure import Structure
from qecsweep_kernels.shots.bits import to_words
from qecsweep_kernels.shots.records import Records
from recorded.experiments import config_for, memory, write_folder

SURFACE = memory(3, 4, 0.004, "surface_code:rotated_memory_z").detector_error_model(decompose_errors=True)


class Shots:
    def __init__(self, events):
        self.words = to_words(events, False, np)

    def records(self, shots, shot_offset):
        return Records(self.words[shot_offset : shot_offset + shots], *[None] * 4)


def sampled(model, shots, seed=1):
    return stim.DetectorErrorModel(str(model)).compile_sampler(seed=seed).sample(shots)[0]


def rates(text):
    """By what each error flips."""
    found = {}
    for line in stim.DetectorErrorModel(str(text)).flattened():
        if line.type == "error":
            effect = frozenset()
            for target in line.targets_copy():
                effect ^= {str(target)} - {"^"}
            before, (chance,) = found.get(effect, 0), line.args_copy()
            found[effect] = before + chance - 2 * before * chance
    return found


def test_hyperedges_are_learned_whatever_the_circuit_says():
    errors = ["D0", "D0 D1", "D1 D2 L0", "D0 D1 D2", "D0 D1 D2 D3 D4", "D2 D3", "D3 D4", "D4", "D1 D3 D4"]
    truth = np.geomspace(0.002, 0.15, len(errors))[np.random.default_rng(1).permutation(len(errors))]
    true, guess = (
        "\n".join(f"error({p}) {e}" for p, e in zip(ps, errors, strict=True)) for ps in (truth, [0.01] * 9)
    )

    learned = Learner(Structure(guess), Shots(sampled(true, 10**6))).model()

    assert rates(learned) == pytest.approx(rates(true), abs=8e-4, rel=0.01)


def misfit(model, truth):
    learned, true = rates(model), rates(truth)
    assert learned.keys() == true.keys()
    return np.sqrt(np.mean([np.log(learned[effect] / true[effect]) ** 2 for effect in true]))


def test_thin_data_keep_a_right_model_and_more_overrule_a_wrong_one():
    structure = Structure(str(SURFACE))
    wrong = structure.strengths * np.exp(np.random.default_rng(1).normal(0.3, 0.7, len(structure.strengths)))
    chip = structure.model_text(wrong)

    assert (
        misfit(Learner(structure, Shots(sampled(SURFACE, 3000))).model(), SURFACE) < 0.3
    )  # most errors happen once or twice
    few, many = (misfit(Learner(structure, Shots(sampled(chip, n))).model(), chip) for n in (3000, 300_000))
    assert misfit(SURFACE, chip) > few > 3 * many


def test_errors_that_repeat_in_time_are_pooled():
    rounds = 200
    body = "detector(0, 0) D0\ndetector(1, 0) D1\nerror({}) D0\nerror({}) D1\nshift_detectors(0, 1) 2"
    body = "repeat 200 {{\n" + body + "\n}}"

    learned = Learner(
        Structure(body.format(0.01, 0.01)), Shots(sampled(body.format(0.002, 0.02), 1000))
    ).model()

    found = np.array(list(rates(learned).values())).reshape(rounds, 2)
    assert found == pytest.approx(
        np.tile([0.002, 0.02], (rounds, 1)), rel=0.3
    )  # each of the first has 2 events


def test_an_error_that_the_model_lacks_makes_no_other_seem_impossible():
    # Each of the three pairs takes the unknown error for its own, which leaves less than nothing for D0.
    text = "".join(f"error(0.01) {error}\n" for error in ("D0", "D1", "D2", "D0 D1", "D0 D2", "D1 D2"))
    events = sampled(text + "error(0.02) D0 D1 D2", 10**5)
    assert min(rates(Learner(Structure(text), Shots(events)).model()).values()) > 0.005


def test_errors_that_no_detector_tells_apart_keep_their_ratio():
    text = "error({}) D0\nerror({}) D0 L0\nerror(0.003) L0"
    learned = Learner(
        Structure(text.format(0.003, 0.001)), Shots(sampled(text.format(0.01, 0.03), 10**5))
    ).model()
    assert rates(learned) == pytest.approx(rates(text.format(0.03, 0.01)), rel=0.05)


def test_a_hyperedge_is_split_into_the_fewest_edges():
    edges = "".join(f"error(0.01) {edge}\n" for edge in ("D0 D1", "D2 D3 L0", "D2 L0", "D3"))
    structure = Structure(edges + "error(0.01) D0 D1 ^ D2 L0 ^ D3")
    assert "error(0.01) D0 D1 ^ D2 D3 L0\n" in structure.model_text(structure.strengths)


def test_a_folds_model_does_not_depend_on_its_shots():
    structure, events = Structure(str(SURFACE)), sampled(SURFACE, 2003)
    before = Learner(structure, Shots(events))
    events[3::FOLDS] = sampled(SURFACE, 400, seed=2)
    after = Learner(structure, Shots(events))

    assert [before.model(fold) == after.model(fold) for fold in range(FOLDS)] == [0, 0, 0, 1, 0]


def test_a_change_of_the_learned_rates_raises_the_revision():
    events = np.random.default_rng(1).random((1000, 3)) < [0.1, 0.2, 0.05]
    events[:, 1] ^= events[:, 0]
    learned = Learner(
        Structure("error(0.1) D0\nerror(0.1) D0 D1\nerror(0.1) D1\nerror(0.1) D2"), Shots(events)
    ).model(0)
    assert (REVISION, [*rates(learned).values()]) == (
        1,
        pytest.approx([0.022466, 0.089012, 0.18521, 0.050271], rel=1e-3),
    )


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    """The circuit knows nothing of three poor data qubits. Gives its own model's failures."""
    monkeypatch.chdir(tmp_path)
    circuit = memory(5, 3, 0.01)
    chip = stim.Circuit(str(circuit).replace("M 0 2 4 6 8", "X_ERROR(0.3) 0 2 4\nM 0 2 4 6 8"))
    return write_folder(tmp_path / "run", circuit, 3001, truth=chip)


def test_each_shot_is_decoded_by_the_model_of_the_other_folds(experiment, device):
    config = config_for("run", decoder_model="learned", decoder=["pymatching", "matching"])
    table = run(config, "out", device, shard_shots=333, workers=2)

    events = stim.read_shot_data_file(path="run/events.b8", format="b8", num_detectors=16)
    flips = stim.read_shot_data_file(path="run/flips.01", format="01", num_observables=1)
    errors = 0
    for fold, text in enumerate(read_sweep(config)[0].source.learned().for_fold):
        assert text == Learner(Structure(read_sweep(config)[0].source.model), Shots(events)).model(fold)
        matching = pymatching.Matching(stim.DetectorErrorModel(text))
        errors += (matching.decode_batch(events[fold::FOLDS]) != flips[fold::FOLDS]).sum()
    assert table.errors.tolist() == [errors, errors]
    assert errors < experiment.sum() / 2
    assert read_sweep(config)[1].point_id != read_sweep(config_for("run"))[0].point_id


def test_the_learned_model_simulates_the_experiment_and_the_circuit_does_not(experiment):
    table = run(config_for("run", seed=1, recorded={"simulate": ["circuit", "learned"]}), "out").set_index(
        "source"
    )

    assert table.shots.tolist() == [3001] * 3
    assert table.errors["recorded"] == experiment.sum()
    assert table.errors["learned"] == pytest.approx(experiment.sum(), abs=5 * np.sqrt(experiment.sum()))
    assert table.errors["circuit"] < experiment.sum() / 5
    longer = config_for("run", seed=1, recorded={"simulate": "circuit"}, stop={"max_shots": 5000})
    assert run(longer, "out").query("in_config").shots.tolist() == [3001, 5000]


def test_what_cannot_be_learned_is_refused_before_a_run(tmp_path):
    write_folder(tmp_path / "short", memory(), 99)
    with pytest.raises(InputError, match="99 shots, and learning needs 100"):
        load_sweep(config_for(tmp_path / "short", decoder_model="learned"))
    with pytest.raises(InputError, match="needs shots to learn from"):
        load_sweep({"generator": "repetition_code:memory", "decoder": "matching", "decoder_model": "learned"})
    with pytest.raises(InputError, match="Detector 0 fires in 100% of the shots"):
        Learner(Structure("error(0.1) D0"), Shots(np.ones((200, 1), bool)))


def test_a_right_model_lacks_no_correlation_but_as_rarely_as_stated():
    structure = Structure(str(SURFACE))
    events = sampled(SURFACE, 100 * 1000).reshape(100, 1000, -1)
    assert sum(bool(missing_correlations(structure, Shots(own)).missing) for own in events) <= 3


def test_learn_writes_the_model_and_names_a_correlation_that_it_lacks(cli):
    SURFACE.to_file("guess.dem")
    events = sampled(f"error(0.01) D4 D20\n{SURFACE}", 50_000)
    stim.write_shot_data_file(data=events, path="d.b8", format="b8", num_detectors=32)

    status, said, _ = cli("learn", "guess.dem", "--in", "d.b8", "--out", "l.dem", "--correlations", "c.csv")

    assert status == 0
    assert "1 fire together" in said
    (first, second, chance, _), *others = np.loadtxt("c.csv", delimiter=",", skiprows=1, ndmin=2)
    assert (first, second, chance, others) == (4, 20, pytest.approx(0.01, rel=0.2), [])
    learned = stim.DetectorErrorModel(Path("l.dem").read_text())
    assert learned.get_detector_coordinates() == SURFACE.get_detector_coordinates()
    assert misfit(learned, SURFACE) < 0.2

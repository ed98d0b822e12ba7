import itertools

import numpy as np
import pymatching
import pytest
import stim
from matplotlib.figure import Figure
from typer.testing import CliRunner

import qecsweep
from harness import in_process
from qecsweep.analysis.noise_budget import noise_budget
from qecsweep.cli import app
from qecsweep.noise.add_noise import add_noise
from qecsweep.noise.kinds import kinds_in, noise_kinds, scale_kind
from qecsweep.noise.models import MODELS
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.circuit.parser import parse_circuit

OPTIONS = {
    "after_clifford_depolarization": 0.011,
    "after_reset_flip_probability": 0.012,
    "before_measure_flip_probability": 0.033,
    "before_round_data_depolarization": 0.024,
}


def kinds_by_probability(circuit):
    pairs = zip(written(circuit), noise_kinds(circuit), strict=True)
    noise = [(i, kinds) for i, kinds in pairs if i.args and 0 < i.args[0] < 0.5]
    return {(instruction.args[0], kind) for instruction, kinds in noise for kind in kinds}


@pytest.mark.parametrize("task", ["surface_code:rotated_memory_x", "color_code:memory_xyz"])
def test_stims_four_options_are_told_apart(task):
    circuit = parse_circuit(str(stim.Circuit.generated(task, distance=3, rounds=4, **OPTIONS)))
    gates = {(0.011, "1-qubit gates"), (0.011, "2-qubit gates")}
    assert kinds_by_probability(circuit) == {
        *gates,
        (0.012, "reset"),
        (0.033, "measurement"),
        (0.024, "idling"),
    }


def test_a_models_noise_is_told_apart():
    clean = parse_circuit("R 0 1 2\nTICK\nH 0\nTICK\nCX 0 1\nTICK\nM 0")
    assert kinds_by_probability(add_noise(clean, MODELS["si1000"].rules({"p": 0.01}))) == {
        *((0.02, "reset"), (0.001, "1-qubit gates"), (0.01, "2-qubit gates")),
        *((0.05, "measurement"), (0.01, "measurement"), (0.001, "idling"), (0.02, "idling")),
    }


def voting(d, p):
    """Each bit flips while it idles or is read, and a tagged flip of bit 0 only adds to its own."""
    bits = " ".join(map(str, range(d)))
    detectors = "".join(f"DETECTOR rec[-{back}] rec[-{back + 1}]\n" for back in range(1, d))
    noise = f"X_ERROR({p}) {bits}\nX_ERROR[mine]({4 * p}) 0\nTICK\nM({2 * p}) {bits}\n"
    return f"{noise}{detectors}OBSERVABLE_INCLUDE(0) rec[-1]"


def exact_slopes(d, p, decoded=False):
    """Finite differences of the exact rate: of the likeliest correction, or with no detection."""
    patterns = np.array([*itertools.product((False, True), repeat=d)])

    def chances(idle, mine, read):
        others = (1 - 2 * idle * p) * (1 - 4 * read * p)
        flips = (1 - np.array([others * (1 - 8 * mine * p), *[others] * (d - 1)])) / 2
        return np.where(patterns, flips, 1 - flips).prod(axis=1)

    def log_rate(*scales):
        own, known = chances(*scales), chances(1, 1, 1)
        return np.log(own[known < known[::-1]].sum() if decoded else own[-1] / (own[0] + own[-1]))

    slopes = [(log_rate(*np.exp(step)) - log_rate(*np.exp(-step))) / 2e-4 for step in 1e-4 * np.eye(3)]
    return dict(zip(("idling", "mine", "measurement"), slopes, strict=True))


def stratified(generator, grid, shots, seed=1, **settings):
    given = {"generator": generator, "grid": grid, "method": "stratified", "seed": seed}
    return given | {"stop": {"max_shots": shots}, **settings}


def test_shares_of_the_rate_and_of_its_fall_are_those_of_finite_differences(tmp_path):
    in_process.run(stratified(voting, {"d": [3, 5], "p": [1e-4]}, 10**4, postselect="all"), tmp_path)
    budget = noise_budget(tmp_path).set_index(["label", "kind"])
    three, five = exact_slopes(3, 1e-4), exact_slopes(5, 1e-4)
    for label, slopes in {"d = 3": three, "d = 3, 5": {k: five[k] - three[k] for k in five}}.items():
        assert budget["slope"][label].to_dict() == pytest.approx(slopes, abs=0.03)
        shares = {kind: slope / sum(slopes.values()) for kind, slope in slopes.items()}
        assert budget["share"][label].to_dict() == pytest.approx(shares, abs=0.02)
    ax = qecsweep.plot(tmp_path, "budget", where="d == 3", ax=Figure().add_subplot())
    assert [bar.get_width() for bar in ax.patches] == budget["share"]["d = 3"].tolist()
    text = CliRunner().invoke(app, ["explain", str(tmp_path)], env={"COLUMNS": "50"}).output
    assert max(map(len, text.splitlines())) <= 50
    assert "d = 3, 5: the budget of 1/Λ" in text
    assert all(f"{share:.1%}" in text for share in budget["share"])


@pytest.mark.parametrize(
    ("sizes", "settings"), [([3], {"postselect": "all"}), ([3, 5], {"decoder": "pymatching"})]
)
def test_the_intervals_cover_at_strong_noise(tmp_path, monkeypatch, sizes, settings):
    monkeypatch.setattr("qecsweep_actors.worker.work.sets_allowed", lambda _: 0)
    three, five = (exact_slopes(d, 0.03, "decoder" in settings) for d in (3, 5))
    exact = {"": three, "d = 3": three, "d = 5": five, "d = 3, 5": {k: five[k] - three[k] for k in five}}
    covered = []
    for seed in range(8):
        in_process.run(
            stratified(voting, {"d": sizes, "p": [0.03]}, 10**4, seed, **settings), tmp_path / str(seed)
        )
        for row in noise_budget(tmp_path / str(seed)).itertuples():
            slopes = exact[row.label]
            covered.append(row.share_low <= slopes[row.kind] / sum(slopes.values()) <= row.share_high)
            covered.append(row.slope_low <= slopes[row.kind] <= row.slope_high)
            assert row.slope_high - row.slope_low < 0.4
    assert len(covered) == 48 * (2 * len(sizes) - 1)
    assert np.mean(covered) >= 0.88


def test_a_decoded_codes_slopes_are_stims_finite_differences(tmp_path):
    def memory(**scales):
        options = {name: p * scales.get(name, 1) for name, p in OPTIONS.items()}
        return stim.Circuit.generated("repetition_code:memory", distance=3, rounds=3, **options)

    matcher, shots = pymatching.Matching(memory().detector_error_model(decompose_errors=True)), 400_000

    def errors(name, scale):
        sampler = memory(**{name: scale}).compile_detector_sampler(seed=int(100 * scale))
        events, flips = sampler.sample(shots, separate_observables=True)
        return (matcher.decode_batch(events) != flips).sum()

    in_process.run(stratified(lambda: memory(), {}, 200_000, decoder="pymatching"), tmp_path)
    budget = noise_budget(tmp_path).set_index("kind")
    for name, kind in zip(OPTIONS, ("2-qubit gates", "reset", "measurement", "idling"), strict=True):
        assert budget["slope"][kind] == pytest.approx(
            np.log(errors(name, 1.25) / errors(name, 0.8)) / np.log(1.5625), abs=0.06
        )


def test_too_few_errors_give_no_budget(tmp_path, monkeypatch):
    monkeypatch.setattr("qecsweep_actors.worker.work.sets_allowed", lambda _: 0)
    in_process.run(stratified(voting, {"d": [9], "p": [0.01]}, 2000, postselect="all"), tmp_path)
    with pytest.warns(UserWarning, match="1 points have too few errors"):
        assert noise_budget(tmp_path).empty


def test_variants_give_a_direct_run_its_budget_and_stay_out_of_its_fits(tmp_path):
    config = {"generator": voting, "grid": {"d": [3, 5], "p": [0.05]}, "postselect": "all", "seed": 1}
    summary = in_process.run(config | {"noise": {"budget": True}, "stop": {"max_errors": 3000}}, tmp_path)
    budget = noise_budget(summary)
    three, five = exact_slopes(3, 0.05), exact_slopes(5, 0.05)
    exact = {"d = 3": three, "d = 5": five, "d = 3, 5": {k: five[k] - three[k] for k in five}}
    errors = [
        (r.slope - exact[r.label][r.kind]) / (r.slope_high - r.slope) * 1.96 for r in budget.itertuples()
    ]
    assert (len(summary), len(errors)) == (14, 9)
    assert 0.3 < np.sqrt(np.mean(np.square(errors))) < 1.8
    assert [fit["family"] for fit in qecsweep.fit(summary)] == [{}]
    assert "the budget of 1/Λ" in CliRunner().invoke(app, ["explain", str(tmp_path)]).output


def test_scaling_a_kind_leaves_the_other_targets_of_its_lines_alone():
    circuit = parse_circuit("H 1\nDEPOLARIZE1(0.1) 0 1 2\nR_Z[noise](0.1) 0\nM(0.1) 0")
    assert kinds_in(circuit) == ["idling", "1-qubit gates", "rotations", "measurement"]
    assert scale_kind(circuit, "idling", 2)[1:4] == parse_circuit(
        "DEPOLARIZE1(0.2) 0\nDEPOLARIZE1(0.1) 1\nDEPOLARIZE1(0.2) 2"
    )
    assert scale_kind(circuit, "rotations", 4) == (
        *circuit[:2],
        *parse_circuit("R_Z[noise](0.2) 0"),
        circuit[3],
    )


def test_leakage_has_a_share(tmp_path):
    """A leaked qubit reads at random, so the rate is 0.04 / 2 + (1 - 0.04) * 0.01."""
    config = {"generator": lambda: "LEAKAGE(0.04) 0\nM(0.01) 0\nOBSERVABLE_INCLUDE(0) rec[-1]", "seed": 1}
    summary = in_process.run(config | {"noise": {"budget": True}, "stop": {"max_shots": 10**6}}, tmp_path)
    slopes = noise_budget(summary).set_index("kind")["slope"].to_dict()
    assert slopes == pytest.approx({"leakage": 0.0196 / 0.0296, "measurement": 0.0096 / 0.0296}, abs=0.06)


def slopes_by_either_way(source, out, way):
    config = {"generator": lambda: source, "seed": 1, "stop": {"max_shots": 10**6}}
    config |= {"method": "stratified"} if way == "stratified" else {"noise": {"budget": True}}
    in_process.run(config, out)
    return noise_budget(out).set_index("kind")["slope"].to_dict()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("way", ["stratified", "variants"])
def test_a_dems_kinds_are_its_tags(tmp_path, way):
    """An odd number of the five errors flips the observable."""
    text = "error[crosstalk](0.01) L0\nrepeat 2 {\n error[a \\C](0.01) L0\n}\nerror(0.01) L0\nerror(0.03) L0"
    slopes = slopes_by_either_way(stim.DetectorErrorModel(text), tmp_path, way)
    even = 0.98**4 * 0.94
    one, three = (even / (1 - even) * 2 * p / (1 - 2 * p) for p in (0.01, 0.03))

    assert slopes == pytest.approx({"crosstalk": one, "a \\C": 2 * one, "untagged": one + three}, abs=0.04)


def test_a_dem_without_tags_is_not_measurement_noise(tmp_path):
    slopes = slopes_by_either_way(stim.DetectorErrorModel("error(0.01) L0"), tmp_path, "stratified")

    assert [*slopes] == ["untagged"]
    assert "error[gates]" in CliRunner().invoke(app, ["explain", str(tmp_path)]).output


@pytest.mark.parametrize("way", ["stratified", "variants"])
def test_each_link_of_a_chain_has_the_kind_of_its_tag(tmp_path, way):
    chain = "E[first](0.1) X0\nELSE_CORRELATED_ERROR[noiseless](0.2) X0\nELSE_CORRELATED_ERROR(0.05) X0\n"
    slopes = slopes_by_either_way(chain + "M 0\nOBSERVABLE_INCLUDE(0) rec[-1]", tmp_path, way)
    spared, chances = 0.9 * 0.8 * 0.95, {"first": 0.1, "noiseless": 0.2, "correlated": 0.05}

    assert slopes == pytest.approx(
        {k: spared / (1 - spared) * p / (1 - p) for k, p in chances.items()}, abs=0.03
    )


@pytest.mark.parametrize(
    "line",
    [
        *("X_ERROR[t](0.1) 0", "DEPOLARIZE2[t](0.1) 0 1", "PAULI_CHANNEL_1[t](0.1, 0, 0) 0", "E[t](0.1) X0"),
        *("M[t](0.1) 0", "MPP[t](0.1) X0*X1", "MPAD[t](0.1) 0", "HERALDED_ERASE[t](0.1) 0", "LOSS[t](0.1) 0"),
    ],
)
def test_a_tag_comes_before_every_rule(line):
    assert kinds_in(parse_circuit(f"REPEAT 2 {{\nH 0\n{line}\nM 0\n}}")) == ["t"]


def test_no_share_is_given_where_some_noise_has_no_slope(tmp_path):
    """The rotation flips as often as the channel, which is not all of the error rate."""
    text = "R_X[noise](0.0638) 0\nX_ERROR[flip](0.01) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
    in_process.run(stratified(lambda: text, {}, 10**5), tmp_path)
    with pytest.warns(UserWarning, match="no share is known"):
        (row,) = noise_budget(tmp_path).to_dict("records")

    assert row["slope"] == pytest.approx(0.01 * 0.98 / 0.0198, abs=0.02)
    assert np.isnan(row["share"])

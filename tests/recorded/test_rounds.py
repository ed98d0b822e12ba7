"""The error per round and its fall with size are right, and their intervals cover."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stim
from matplotlib.figure import Figure
from scipy.stats import binomtest

import qecsweep
from harness.in_process import run
from qecsweep import InputError
from qecsweep.analysis.decay import fit_decay
from qecsweep.analysis.rounds import factor_of, mean_of
from qecsweep.statistics.intervals import exact_interval
from recorded.experiments import config_for, memory, write_folder

ROUNDS = np.array([3.0, 5, 9, 13, 25])


def chances(per_round, amplitude=0.98, rounds=ROUNDS):
    return (1 - amplitude * (1 - 2 * per_round) ** rounds) / 2


def drawn(rng, rates, shots):
    return fit_decay(ROUNDS, rng.binomial(shots, rates).astype(float), np.full(len(ROUNDS), float(shots)))


def assert_covers(hits):
    assert binomtest(sum(hits), len(hits), 0.95, alternative="less").pvalue > 0.005, np.mean(hits)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(("per_round", "amplitude"), [(0.03, 1.03), (1e-9, 1 - 1e-8), (0.1, 0.9)])
@pytest.mark.parametrize("observables", [1, 12])
def test_exact_counts_give_the_rate_and_the_offset(per_round, amplitude, observables):
    errors = 1e15 * -np.expm1(observables * np.log1p(-chances(per_round, amplitude)))

    decay = fit_decay(ROUNDS, errors, np.full(5, 1e15), observables)

    assert decay.per_round.value == pytest.approx(1 - (1 - per_round) ** observables, rel=1e-4)
    assert 1 - decay.amplitude.value == pytest.approx(1 - amplitude, rel=1e-3)


@pytest.mark.parametrize(
    ("per_round", "amplitude", "shots", "scatter"),
    [(0.05, 0.98, 2000, 0), (2e-5, 1, 10_000, 0), (0.01, 0.98, 10**6, 0.03)],
    ids=["near a coin toss", "few errors", "drift between runs"],
)
def test_a_curves_intervals_cover(per_round, amplitude, shots, scatter):
    rng = np.random.default_rng(1)
    truth = chances(per_round, amplitude)
    fits = [drawn(rng, truth * rng.normal(1, scatter, 5), shots) for _ in range(150)]

    assert_covers([holds(decay.per_round, per_round) for decay in fits])
    assert_covers([holds(decay.amplitude, amplitude) for decay in fits])


def test_the_factor_of_averaged_curves_covers_and_is_not_needlessly_wide():
    rng, truths = np.random.default_rng(1), {3: (0.006, 0.012), 5: (0.003,), 7: (0.001,)}
    pools = {
        d: [[drawn(rng, chances(e), 3000).per_round for e in own] for _ in range(80)]
        for d, own in truths.items()
    }
    means = {d: [*map(mean_of, pool)] for d, pool in pools.items()}
    factors = [factor_of({d: own[trial] for d, own in means.items()})[0] for trial in range(80)]

    assert_covers([holds(mean, 0.009) for mean in means[3]])
    assert_covers([holds(factor, 3) for factor in factors])
    widths = [factor.high - factor.low for factor in factors]
    assert np.median(widths) < 5 * np.std([factor.value for factor in factors])


def summary(curves, shots=10**9):
    rows = [
        {**key, "rounds": int(rounds), "errors": round(shots * rate)}
        for key, per_round in curves
        for rounds, rate in zip(ROUNDS, chances(per_round), strict=True)
    ]
    table = pd.DataFrame(rows).assign(circuit="", decoder="matching", noise_model="", method="direct")
    low, high = exact_interval(table.errors, shots)
    table = table.assign(error_rate=table.errors / shots, error_rate_low=low, error_rate_high=high)
    counts = {"shots": shots, "discards": 0, "discard_rate": 0.0, "scored_observables": 1, "in_config": True}
    return table.assign(**counts, observable_errors=None, custom_counts=[{}] * len(table))


PATCHES = [
    ({"d": 3, "basis": "X", "patch": "a"}, 0.01),
    ({"d": 3, "basis": "Z", "patch": "a"}, 0.02),
    ({"d": 3, "basis": "X", "patch": "b"}, 0.03),
    ({"d": 3, "basis": "Z", "patch": "b"}, 0.04),
    ({"d": 5, "basis": "X", "patch": "c"}, 0.005),
    ({"d": 5, "basis": "Z", "patch": "c"}, 0.015),
]


def test_bases_and_patches_are_averaged_and_need_no_noise_parameter():
    (both,) = qecsweep.fit(summary(PATCHES))
    apart = qecsweep.fit(summary(PATCHES), over="patch")

    assert [size["error_per_round"] for size in both["sizes"]] == pytest.approx([0.025, 0.01], rel=1e-4)
    assert both["factor_low"] < 2.5 < both["factor_high"] < 2.501
    assert {own["family"]["basis"]: own["factor"] for own in apart} == pytest.approx(
        {"X": 4, "Z": 2}, rel=1e-4
    )
    assert "name it in --over" in qecsweep.fit(summary(PATCHES), over="basis")[0]["note"]


def test_a_factor_that_changes_with_size_spans_its_steps():
    (found,) = qecsweep.fit(summary([({"d": 3}, 0.02), ({"d": 5}, 0.005), ({"d": 9}, 0.00125)]))

    assert [step["factor"] for step in found["steps"]] == pytest.approx([4, 2], rel=1e-3)
    assert (found["factor_low"], found["factor_high"]) == pytest.approx((2, 4), rel=1e-3)
    assert "changes with size" in found["note"]


def test_curves_that_tell_nothing_give_no_factor():
    table = summary([({"d": 3}, 0.49), ({"d": 5}, 0.01), ({"d": 7}, 0)], shots=1000)
    table.loc[table.d == 7, ["errors", "error_rate", "error_rate_low"]] = 0

    (found,) = json.loads(json.dumps(qecsweep.fit(table), allow_nan=False))

    assert found["factor"] is None
    assert "d = 3 fails as often as a coin toss" in found["note"]
    assert 0 == found["curves"][2]["error_per_round_low"] < found["curves"][2]["error_per_round_high"] < 1e-3
    with pytest.raises(InputError, match="No curve has two values of rounds"):
        qecsweep.fit(table, rounds="rounds", where="rounds == 3")


def test_a_simulated_memory_gives_the_rate_that_its_noise_has(cli):
    Path("bit.stim").write_text(
        "X_ERROR(0.05) 0\nREPEAT {n} {\nX_ERROR({p}) 0\n}\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
    )
    grid = {"p": [0.01, 0.03], "n": [2, 6, 12]}
    run({"circuits": "bit.stim", "grid": grid, "seed": 1, "stop": {"max_shots": 10**5}}, "out")

    found = json.loads(cli("fit", "out", "--rounds", "n", "--json")[1])

    for family, p in zip(found, grid["p"], strict=True):
        (curve,) = family["curves"]
        assert (curve["error_per_round"], curve["amplitude"]) == pytest.approx((p, 0.9), rel=0.04)
    assert "error per round" in cli("fit", "out", "--rounds", "n")[1]


def test_the_plots_show_an_experiment_beside_its_simulation(tmp_path):
    for rounds in (2, 4):
        write_folder(tmp_path / f"r{rounds}", memory(3, rounds, 0.04), 4000)
    config = config_for(tmp_path / "r{rounds}", seed=1, recorded={"simulate": "circuit"})
    table = run(config, out := tmp_path / "out")
    events = stim.read_shot_data_file(path=str(tmp_path / "r4/events.b8"), format="b8", num_detectors=10)

    fidelity = qecsweep.plot(out, ax=Figure().add_subplot())
    detections = qecsweep.plot(out, "detections", ax=Figure().add_subplot())

    points = np.concatenate([line.get_ydata() for line in fidelity.lines[::2]])
    assert points == pytest.approx(1 - 2 * table.error_rate.to_numpy())
    first, second, recorded, modelled = (line.get_ydata() for line in detections.lines)
    assert np.column_stack([first, second]).ravel() == pytest.approx(events.mean(axis=0))
    assert modelled == pytest.approx(recorded, abs=0.02)


def test_patches_that_are_the_same_points_do_not_narrow_their_mean():
    table = summary([({"d": 3, "patch": patch}, 0.01) for patch in "abcd"], shots=10**4)
    (one,) = qecsweep.fit(table[table.patch == "a"])[0]["sizes"]

    (same,) = qecsweep.fit(table.assign(point_id=table.rounds.astype(str)))[0]["sizes"]
    (apart,) = qecsweep.fit(table.assign(point_id=table.index.astype(str)))[0]["sizes"]

    widths = [own["error_per_round_high"] - own["error_per_round_low"] for own in (one, same, apart)]
    assert widths[1:] == pytest.approx([widths[0], widths[0] / 2])


@pytest.mark.parametrize(("values", "means"), [(["x + y", "y + x"], [0.01, 0.03]), (["X", "Z"], [0.02])])
def test_b_is_averaged_as_a_basis_but_not_as_a_polynomial(values, means):
    found = qecsweep.fit(summary([({"d": 6, "b": values[0]}, 0.01), ({"d": 6, "b": values[1]}, 0.03)]))

    assert [own["sizes"][0]["error_per_round"] for own in found] == pytest.approx(means, rel=1e-3)

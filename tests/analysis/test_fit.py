import numpy as np
import pytest
import sinter
import stim

import qecsweep
from harness.curves import LAWS, THRESHOLD, as_samples, drifting, power_law, sampled, saturating, scaling
from qecsweep.analysis.threshold import fit_threshold
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.circuit.text import format_circuit

NEAR = (0.006, 0.0065, 0.007, 0.0075, 0.008, 0.0085)
COARSE = (0.002, 0.005, 0.01)


@pytest.mark.parametrize(
    ("strengths", "sizes", "shots", "widest"),
    [
        (COARSE, (3, 5, 7), 10**6, 2.01),
        ((0.003, 0.004, 0.006, 0.008, 0.011), (3, 5, 7), 10**7, 1.25),
        (NEAR, (5, 7, 9, 11), 10**7, 1.12),
    ],
)
def test_the_interval_covers_the_threshold_of_curves_of_any_shape(strengths, sizes, shots, widest):
    fits = [
        fit_threshold(as_samples(sampled(law, strengths, shots, seed, sizes)))
        for law in LAWS
        for seed in range(7)
    ]
    assert sum(fit.low <= THRESHOLD <= fit.high for fit in fits) >= 40
    assert all(fit.low < fit.threshold < fit.high < widest * fit.low for fit in fits)


def test_the_crossing_of_curves_without_drift_has_a_narrow_interval_that_covers():
    fits = [fit_threshold(as_samples(sampled(scaling, NEAR, seed=seed))) for seed in range(40)]
    assert sum(fit.crossing_low <= THRESHOLD <= fit.crossing_high for fit in fits) >= 36
    assert np.median([fit.crossing_high / fit.crossing_low for fit in fits]) < 1.05


def test_a_coarse_grid_is_told_which_strengths_cure_it(summary_of):
    (coarse,) = qecsweep.fit(summary_of(sampled(scaling, COARSE, 10**7, sizes=(3, 5, 7))))
    assert "too coarse" in coarse["note"]
    assert all(f"{p:g}" in coarse["note"] for p in coarse["add"])
    (fine,) = qecsweep.fit(summary_of(sampled(scaling, (*COARSE, *coarse["add"]), 10**7, sizes=(3, 5, 7))))
    assert not fine["add"]
    assert 0.0067 < fine["low"] < THRESHOLD < fine["high"] < 0.0073


@pytest.mark.parametrize(("sizes", "note"), [((5, 9), "Two sizes cannot"), ((5, 7, 9, 11), "drifts down")])
def test_drift_with_size_is_named(sizes, note):
    assert note in fit_threshold(as_samples(sampled(drifting, NEAR, 10**8, sizes=sizes))).note


@pytest.mark.parametrize(
    ("law", "strengths", "note"),
    [
        (power_law, (0.002, 0.003, 0.004), "better up to 0.004"),
        (power_law, (0.009, 0.01), "already worse at 0.009"),
        (lambda d, p: 0, NEAR, "no two sizes"),
    ],
)
def test_curves_that_do_not_cross_are_said_not_to(summary_of, law, strengths, note):
    (fit,) = qecsweep.fit(summary_of(sampled(law, strengths)))
    assert (fit["threshold"], fit["low"], fit["high"]) == (None, None, None)
    assert "do not cross" in fit["note"]
    assert note in fit["note"]


def test_families_split_by_decoder_and_free_parameters_but_not_by_rounds(summary_of):
    rows = [
        {**row, "rounds": k * row["d"], "k": k, "circuit": f"d={row['d']}"}
        for k in (1, 3)
        for decoder in ("a", "b")
        for row in sampled(power_law, (0.001, 0.002), shots=10**12, decoder=decoder)
    ]
    fits = qecsweep.fit(summary_of(rows), per_round="rounds", where="d < 9")
    assert [fit["family"] for fit in fits] == [{"decoder": name, "k": k} for name in "ab" for k in (1, 3)]
    assert fits[0]["suppression"][0]["factor"] == pytest.approx(7 * 7 / 5, rel=0.01)


def test_points_of_an_older_config_are_left_out(summary_of):
    stale = sampled(lambda d, p: 0.3, (0.0007,), in_config=False)
    with pytest.warns(UserWarning, match="3 points that the last config does not cover"):
        (fit,) = qecsweep.fit(summary_of(sampled(power_law, (0.0007,), shots=10**12) + stale))
    assert fit["suppression"][0]["factor"] == pytest.approx(10, rel=0.01)


def test_a_fit_needs_a_size(summary_of):
    with pytest.raises(qecsweep.InputError, match="--size"):
        qecsweep.fit(summary_of([{"p": 0.1, "shots": 10, "errors": 1}]))


def test_the_threshold_agrees_with_sinters_decoding_of_the_same_grid(summary_of):
    grid = {"d": [3, 5, 7], "p": [0.04, 0.045, 0.05, 0.06, 0.065, 0.07]}
    shots, ours, theirs = 10_000, [], []
    for point in read_sweep({"generator": "repetition_code:memory", "grid": grid, "stop": {"max_shots": 1}}):
        circuit, parameters = stim.Circuit(format_circuit(point.task.circuit)), point.label.parameters
        counts = qecsweep.Sampler(circuit, decoder="pymatching", seed=1).counts(shots)
        ours.append({**parameters, "shots": shots, "errors": counts.errors})
        events, flips = circuit.compile_detector_sampler(seed=len(ours)).sample(
            shots, separate_observables=True
        )
        model = circuit.detector_error_model(decompose_errors=True)
        predicted = sinter.predict_observables(dem=model, dets=events, decoder="pymatching")
        theirs.append({**parameters, "shots": shots, "errors": int((predicted != flips).sum())})
    ((our_fit,), (their_fit,)) = (qecsweep.fit(summary_of(rows)) for rows in (ours, theirs))
    standard_error = (
        np.hypot(*(fit["crossing_high"] - fit["crossing_low"] for fit in (our_fit, their_fit))) / 3.92
    )
    assert abs(our_fit["threshold"] - their_fit["threshold"]) < 4.5 * standard_error < 0.015


@pytest.mark.parametrize("factor", [1, 1.5])
def test_points_that_look_alike_are_fitted_together_only_if_they_agree(summary_of, factor):
    strengths = np.geomspace(0.005, 0.009, 7)
    other = sampled(lambda d, p: saturating(d, p / factor), strengths, seed=1)
    with pytest.warns(UserWarning, match="42 points have the name and parameters of another"):
        (result,) = qecsweep.fit(summary_of(sampled(saturating, strengths) + other))

    if factor == 1:
        assert result["low"] < THRESHOLD < result["high"]
    else:
        assert (result["threshold"], result["suppression"]) == (None, [])
        assert "have different rates" in result["note"]

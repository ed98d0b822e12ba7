import numpy as np
import pytest
import sinter
import stim

import qecsweep
from qecsweep.analysis import threshold
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.circuit.text import format_circuit

NEAR = (0.006, 0.0065, 0.007, 0.0075, 0.008, 0.0085)


def scaling_law(d, p):
    x = (p - 0.0072) * d ** (1 / 1.4)
    return 0.1 + 10 * x + 200 * x**2


def power_law(d, p):
    return 0.03 * (p / 0.0072) ** ((d + 1) / 2)


def sampled(law, strengths, shots=10**5, seed=0, sizes=(5, 7, 9), **others):
    rng = np.random.default_rng(seed)
    return [
        {"d": d, "p": p, **others, "shots": shots, "errors": int(rng.binomial(shots, min(0.5, law(d, p))))}
        for d in sizes
        for p in strengths
    ]


@pytest.mark.parametrize(
    ("law", "strengths"),
    [(scaling_law, NEAR), (power_law, (1e-4, 0.001, 0.002, 0.004, 0.006, 0.008, 0.01, 0.05))],
)
def test_the_interval_covers_a_known_threshold(summary_of, monkeypatch, law, strengths):
    monkeypatch.setattr(threshold, "RESAMPLES", 60)
    fits = [qecsweep.fit(summary_of(sampled(law, strengths, seed=seed)))[0] for seed in range(20)]
    assert sum(fit["low"] <= 0.0072 <= fit["high"] for fit in fits) >= 16
    assert all(0.0066 < fit["low"] < fit["threshold"] < fit["high"] < 0.0078 for fit in fits)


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


def test_suppression_and_distance_follow_the_power_law_at_1e15_shots(summary_of):
    (fit,) = qecsweep.fit(summary_of(sampled(power_law, (0.00072,), shots=10**15)), target=1e-15)
    (row,) = fit["suppression"]
    assert row["low"] < row["factor"] == pytest.approx(10, rel=1e-3)
    assert (row["x"], row["distance"]) == (0.00072, 27)  # 0.03 * 10 ** -14


def test_families_split_by_decoder_and_free_parameters_but_not_by_rounds(summary_of):
    rows = [
        {**row, "rounds": k * row["d"], "k": k, "circuit": f"d={row['d']}"}
        for k in (1, 3)
        for decoder in ("a", "b")
        for row in sampled(power_law, (0.001, 0.002), shots=10**12, decoder=decoder)
    ]
    fits = qecsweep.fit(summary_of(rows), per_round="rounds", where="d < 9")
    assert [fit["family"] for fit in fits] == [{"decoder": name, "k": k} for name in "ab" for k in (1, 3)]
    assert fits[0]["suppression"][0]["factor"] == pytest.approx(7.2 * 7 / 5, rel=0.01)


def test_points_of_an_older_config_are_left_out(summary_of):
    stale = sampled(lambda d, p: 0.3, (0.00072,), in_config=False)
    with pytest.warns(UserWarning, match="3 points that the last config does not cover"):
        (fit,) = qecsweep.fit(summary_of(sampled(power_law, (0.00072,), shots=10**12) + stale))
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
    standard_error = np.hypot(*(fit["high"] - fit["low"] for fit in (our_fit, their_fit))) / 3.92
    assert abs(our_fit["threshold"] - their_fit["threshold"]) < 4.5 * standard_error < 0.015

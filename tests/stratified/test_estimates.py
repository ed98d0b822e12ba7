"""Whole stratified points against exact rates."""

import numpy as np
import pytest
import sinter
import stim
from scipy.stats import chi2

from harness import in_process
from oracles.rare import distillation_rates, mixed_rates, mixed_text
from qecsweep.codes.distillation import fifteen_to_one
from qecsweep.config.sweep import read_sweep
from qecsweep.methods.interface import Run
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.statistics.strata import Sample, Strata
from qecsweep.statistics.weighted import estimate
from qecsweep.store.folder import open_folder
from qecsweep.store.ledger import Ledger
from qecsweep_actors.worker.job import Job
from qecsweep_kernels.estimators.stratified.weights import Weights

RUNS = 400


def estimates_of_many_runs(config, folder):
    """[run][point]. Nothing is stored."""
    sweep = read_sweep(config)
    planner = sweep.method.planner(Run(None, Ledger(open_folder(folder)), 0))
    (bundle,) = [bundle for point in [*sweep, None] for bundle in planner.jobs(point)]
    first, *others = bundle.points
    for seed in range(RUNS):
        scheduler, ledger = Scheduler(sweep.stop, shard_shots=10**9), Ledger(open_folder(folder))
        planner = sweep.method.planner(Run(scheduler, ledger, seed))
        planner.schedule([point.point_id for point in bundle.points], bundle.facts, "none")
        job = Job(
            first.source, first.decoder, seed, sweep.method.work, tuple(p.task for p in others)
        ).packed()
        in_process.drive(scheduler, planner, lambda _, job=job: job)
        yield [estimate(ledger.evidence[point.point_id]) for point in bundle.points]


@pytest.mark.usefixtures("no_enumeration")
@pytest.mark.parametrize(
    ("text", "rates", "strengths", "stop"),
    [
        (fifteen_to_one(), distillation_rates, [0.02, 0.05], {"max_shots": 3000}),
        (mixed_text(), mixed_rates, [0.01, 0.03], {"relative_error": 0.45}),
    ],
    ids=["distillation", "coherent and erasures"],
)
def test_intervals_cover_the_truth_and_estimates_are_unbiased(
    config_for, tmp_path, text, rates, strengths, stop
):
    runs = list(estimates_of_many_runs(config_for(text, strengths, stop=stop), tmp_path))

    for p, estimates in zip(strengths, zip(*runs, strict=True), strict=True):
        discard_rate, truth = rates(p)
        assert np.mean([e.error_rate_low <= truth <= e.error_rate_high for e in estimates]) >= 0.93
        errors = np.array([e.errors_by_stratum.sum() for e in estimates])
        assert abs(errors.mean() - truth * (1 - discard_rate)) < 4 * errors.std() / RUNS**0.5
        assert np.mean([e.discard_rate for e in estimates]) == pytest.approx(discard_rate, rel=0.02)


def test_the_demos_cubic_law_comes_out_at_one_in_a_million(device, config_for, tmp_path):
    config = config_for(fifteen_to_one(), [1e-6, 1e-4, 0.0], stop={"relative_error": 0.01})

    table = in_process.run(config, tmp_path / "out", device).set_index("p")

    assert table.complete.all()
    assert table.error_rate[1e-6] == pytest.approx(35e-18, rel=1e-5, abs=0)
    assert table.error_rate_high[1e-6] == pytest.approx(table.error_rate_low[1e-6], rel=1e-6, abs=0)
    assert (table.discard_rate[1e-4], table.error_rate[1e-4]) == pytest.approx(
        distillation_rates(1e-4), rel=1e-9, abs=0
    )
    assert table.error_rate_high[0.0] == table.discard_rate[0.0] == 0


@pytest.mark.parametrize("precision", ["double", "single"])
def test_enumeration_keeps_light_branches_and_invents_none(config_for, tmp_path, precision):
    turns = [1e-6, 1e-10, 1e-12]
    # Qubit 1 is turned back, so only rounding can flip it.
    text = "R_X({p}) 0\nR_Y(0.3) 1\nY_ERROR(0) 1\nR_Y(-0.1) 1\nR_Y(-0.2) 1\nM 0 1\n"
    text += "OBSERVABLE_INCLUDE(0) rec[-2]\nOBSERVABLE_INCLUDE(1) rec[-1]"

    table = in_process.run(config_for(text, [*turns, 0.0], precision=precision), tmp_path / "out")

    exact = [*np.sin(np.pi * np.array(turns) / 2) ** 2, 0]
    assert list(table.error_rate) == list(table.error_rate_high) == pytest.approx(exact, rel=1e-9, abs=0)


def test_a_decoded_surface_code_agrees_with_stim_and_pymatching(device, tmp_path):
    config = {
        "generator": "surface_code:rotated_memory_z",
        "grid": {"d": [3], "p": [0.004, 0.008]},
        "seed": 2,
    }
    config |= {"decoder": "matching", "method": "stratified", "stop": {"relative_error": 0.02}}

    table = in_process.run(config, tmp_path, device)

    assert (table.discard_rate == 0).all()
    for row in table.itertuples():
        knobs = ["after_clifford_depolarization", "before_round_data_depolarization"]
        knobs += ["before_measure_flip_probability", "after_reset_flip_probability"]
        circuit = stim.Circuit.generated(
            config["generator"], distance=3, rounds=3, **dict.fromkeys(knobs, row.p)
        )
        detectors, observables = circuit.compile_detector_sampler(seed=1).sample(
            300_000, separate_observables=True
        )
        model = circuit.detector_error_model(decompose_errors=True)
        rate = np.mean(
            sinter.predict_observables(dem=model, dets=detectors, decoder="pymatching") != observables
        )
        assert row.error_rate == pytest.approx(rate, rel=0.1)


def test_one_stratum_gives_the_poisson_interval_and_the_tail_is_added_to_it():
    def interval(mean_faults, errors, shots=10**15):
        strata = Strata(mean_faults)
        weights = Weights(errors, errors, shots - errors, shots - errors)
        strata.add("estimate", 0, Sample(shots, errors, weights))
        return estimate(strata).error_rate_low, estimate(strata).error_rate_high

    assert interval(0, 7) == pytest.approx(chi2.ppf([0.025, 0.975], [14, 16]) / 2e15, rel=1e-6, abs=0)
    assert interval(0, 0) == pytest.approx((0, -np.log(0.025) / 1e15), rel=1e-6, abs=0)
    assert interval(1e-9, 0)[1] == pytest.approx(1e-9, rel=1e-4, abs=0)
    low, high = interval(0, 4 * 10**14)
    assert (high - low) / 2 == pytest.approx(1.96 * (0.24 / 1e15) ** 0.5, rel=1e-2)

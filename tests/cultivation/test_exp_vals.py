import math

import numpy as np
import pytest
import stim
from scipy.stats import binomtest

from harness import in_process
from qecsweep import CircuitError, InputError, Sampler

SHOTS = 20_000
HALF = math.sqrt(0.5)
MAJORITY_FAILS = 3 * 0.1**2 - 2 * 0.1**3
CHECKS = "MPP {0}0*{0}1 {0}1*{0}2\nDETECTOR rec[-2]\nDETECTOR rec[-1]\n"
# A T state in a code against bit flips, which negate its Y, and in one against phase flips.
BIT_FLIPS = "RX 0\nT 0\nCX 0 1 0 2\nX_ERROR(0.1) 0 1 2\n" + CHECKS.format("Z")
PHASE_FLIPS = "RX 0\nT 0\nH 0\nCX 0 1 0 2\nH 0 1 2\nZ_ERROR(0.1) 0 1 2\n" + CHECKS.format("X")
READ_Y = "EXP_VAL Y0*X1*X2\n"
MODEL = "error(0.1) D0 L0\nerror(0.1) D0 D1\nerror(0.1) D1"


def counts_of(circuit, shots=SHOTS, **settings):
    return Sampler(circuit, **{"decoder": "matching", "score": "exp_val", "seed": 3, **settings}).counts(
        shots
    )


def assert_rate(counts, rate):
    assert binomtest(counts.errors, counts.shots - counts.discards, rate).pvalue > 1e-6, counts


@pytest.mark.parametrize(
    ("circuit", "is_flipped"),
    [(BIT_FLIPS + "EXP_VAL X0*X1*X2 Y0*X1*X2", [0, 1]), (PHASE_FLIPS + "EXP_VAL X0 Y0*Z1*Z2", [1, 1])],
)
def test_values_are_corrected_before_they_are_averaged_and_scored(circuit, is_flipped, device):
    counts = counts_of(circuit, device=device)
    assert_rate(counts, MAJORITY_FAILS * np.mean(is_flipped))  # one axis flipped is an infidelity of 1/2
    flips = (1 - np.divide(counts.exp_val_sum, SHOTS * HALF)) / 2
    assert flips == pytest.approx(MAJORITY_FAILS * np.array(is_flipped), abs=0.005)
    unscored = counts_of(circuit, score="observables", device=device)
    assert (unscored.errors, unscored.exp_val_sum) == (0, pytest.approx(counts.exp_val_sum))


def test_without_a_decoder_no_value_is_corrected():
    assert_rate(counts_of(BIT_FLIPS + READ_Y, decoder="none"), 0.1)


def test_shots_have_raw_and_corrected_values_and_only_their_own_predictions():
    circuit = BIT_FLIPS + READ_Y + "X_ERROR(0.1) 3\nM 3\nOBSERVABLE_INCLUDE(0) rec[-1]"
    shots = Sampler(circuit, decoder="matching", postselect=[1], seed=1).sample(500, bit_packed=True)
    kept = ~shots.discarded
    signs = 1 - 2.0 * shots.detectors[kept]
    assert (signs < 0).any()
    assert (shots.corrected_exp_vals[kept] == signs * shots.exp_vals[kept]).all()
    assert not shots.predictions[kept].any()


def test_each_pass_of_a_loop_has_a_correction_of_its_own():
    round_ = "X_ERROR(0.1) 0 1 2\nMPP Z0*Z1 Z1*Z2\nDETECTOR rec[-2] rec[-4]\nDETECTOR rec[-1] rec[-3]\n"
    counts = counts_of(f"MPAD 0 0\nREPEAT 5 {{\n{round_}EXP_VAL Z0\n}}")
    means = (1 - 2 * MAJORITY_FAILS) ** np.arange(1, 6)
    assert np.divide(counts.exp_val_sum, SHOTS) == pytest.approx(means, abs=5 / math.sqrt(SHOTS))


@pytest.mark.parametrize(
    "gathering",
    [
        "MX 3\nOBSERVABLE_INCLUDE(0) rec[-1]\nCZ rec[-1] 0\n",
        "REPEAT 9 {\nMX 3\nOBSERVABLE_INCLUDE(0) rec[-1]\nCZ rec[-1] 0\nR 3\n}\n",
        "REPEAT 9 {\nX 3\nM 3\nOBSERVABLE_INCLUDE(0) rec[-1]\nCZ rec[-1] 0\n}\n",
    ],
)
def test_a_frame_is_what_its_observable_has_gathered_so_far(gathering):
    later = "MX 4\nOBSERVABLE_INCLUDE(0) rec[-1]"
    counts = counts_of(BIT_FLIPS + gathering + READ_Y.replace("VAL", "VAL(0)") + later)
    assert_rate(counts, MAJORITY_FAILS)
    assert counts.exp_val_sum[0] / SHOTS == pytest.approx(HALF * (1 - 2 * counts.errors / SHOTS))


def test_a_frame_may_hold_outcomes_that_are_not_fair_coins(device):
    circuit = "R_Y(0.3) 0\nR_X(0.2) 1\nM(0.1) 1\nOBSERVABLE_INCLUDE(0) rec[-1]\nEXP_VAL(0) X0\nEXP_VAL X0"
    shots = Sampler(circuit, reference="raw", seed=1, device=device).sample(500)
    assert 0 < shots.observables.sum() < 250
    signs = np.column_stack([1 - 2.0 * shots.observables, np.ones(500)])
    assert shots.exp_vals == pytest.approx(math.sin(0.3 * math.pi) * signs)


@pytest.mark.parametrize("precision", ["double", "single"])
def test_a_value_between_the_signs_errs_as_often_as_its_measurement_would(precision, device):
    circuit = "R_X[noise](0.2) 0\nEXP_VAL Z0"
    sampler = Sampler(circuit, score="exp_val", precision=precision, seed=1, device=device)
    whole = sampler.counts(SHOTS, 0)
    assert_rate(whole, math.sin(0.1 * math.pi) ** 2)
    assert sampler.counts(777, 0).errors + sampler.counts(SHOTS - 777, 777).errors == whole.errors
    assert len({counts_of(circuit, decoder="none", seed=seed).errors for seed in range(4)}) > 1


@pytest.mark.parametrize("values", ["X0", "Y0", "X0 Y0", "X0 Y0 Z0", "X0 Z1 Y0\nEXP_VAL X1"])
@pytest.mark.parametrize("angle", [0.01, -0.2, 0.9])
@pytest.mark.filterwarnings("ignore:.*not scored")
def test_the_score_is_the_infidelity(values, angle, device):
    circuit = f"RX 0\nT 0\nR_Z[noise]({angle}) 0\nEXP_VAL {values}"
    counts = Sampler(circuit, score="exp_val", seed=1, device=device).counts(200_000)
    assert_rate(counts, math.sin(angle * math.pi / 2) ** 2)


@pytest.mark.parametrize(("error", "infidelity"), [("X", 0.5), ("Y", 0.5), ("Z", 1)])
def test_a_pauli_error_on_a_t_state_scores_its_infidelity(error, infidelity):
    counts = counts_of(f"RX 0\nT 0\n{error}_ERROR(0.2) 0\nEXP_VAL X0 Y0", decoder="none")
    assert_rate(counts, 0.2 * infidelity)


def test_only_kept_shots_decide_the_noiseless_value():
    circuit = "H 0\nCX 0 1\nM 1\nDISCARD rec[-1]\nX_ERROR(0.2) 0\nEXP_VAL Z0"
    assert_rate(counts_of(circuit, decoder="none", reference="raw"), 0.2)


@pytest.mark.parametrize(
    ("ending", "model"),
    [
        (READ_Y, BIT_FLIPS.replace("T 0", "S 0") + READ_Y),
        (READ_Y, stim.DetectorErrorModel(MODEL)),
        (READ_Y + "MPP Y0*X1*X2\nOBSERVABLE_INCLUDE(0) rec[-1]", stim.DetectorErrorModel(MODEL)),
        ("OBSERVABLE_INCLUDE(0)\nEXP_VAL(0) Y0*X1*X2", stim.DetectorErrorModel(MODEL)),
    ],
)
def test_a_users_model_corrects_by_a_further_a_twin_or_a_named_observable(ending, model):
    counts = counts_of(BIT_FLIPS + ending, decoder_model=model, gaps=True)
    assert_rate(counts, MAJORITY_FAILS)
    assert {key[1:] for key in counts.custom_counts} == {"10", "29"}  # 9 and 9^3 in decibels


def test_a_value_that_no_observable_flips_with_is_not_corrected_in_silence():
    circuit = BIT_FLIPS + READ_Y + "M 1\nOBSERVABLE_INCLUDE(0) rec[-1]"
    model = stim.DetectorErrorModel(MODEL)
    with pytest.raises(InputError, match="does not correct EXP_VAL 0"):
        counts_of(circuit, decoder_model=model)
    with pytest.warns(UserWarning, match="does not correct EXP_VAL 0"):
        counts_of(circuit, decoder_model=model, score="observables", reference="raw")


def test_values_with_no_right_sign_are_named_and_left_out():
    with pytest.warns(UserWarning, match=r"EXP_VAL 1 .* not scored"):
        assert_rate(counts_of(BIT_FLIPS + "MX 3\nEXP_VAL Z0 X3\n" + READ_Y), MAJORITY_FAILS)


@pytest.mark.parametrize(
    ("circuit", "settings", "message"),
    [
        ("M 0\nOBSERVABLE_INCLUDE(0) rec[-1]", {}, "has no EXP_VAL"),
        ("MX 0\nEXP_VAL X0 Z0", {}, r"0 or random.*EXP_VAL\(k\)"),
        ("EXP_VAL Z0", {"score": "fidelity"}, "'observables' or 'exp_val'"),
        ("OBSERVABLE_INCLUDE(1)\nEXP_VAL Z0", {"observables": 0}, "Remove observables"),
        ("EXP_VAL(2) Z0", {}, "observable 2, which the circuit lacks"),
        ("OBSERVABLE_INCLUDE(0)\nEXP_VAL(0.5) Z0", {}, "must be an integer"),
        ("X 0\nM 0\nDISCARD rec[-1]\nEXP_VAL Z0", {"reference": "raw", "decoder": "none"}, "only 0 of"),
    ],
)
def test_what_cannot_be_scored_is_refused(circuit, settings, message):
    with pytest.raises(InputError, match=message):
        counts_of(circuit, **settings)


@pytest.mark.parametrize(
    ("gates", "ending", "message"),
    [
        ("T 0", "MY 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0)", "detector 0 is random with T"),
        ("T 0", "MY 0\nOBSERVABLE_INCLUDE(0) rec[-1]", "observable 0 is random with T"),
        ("T 0 0", "MY 0\nOBSERVABLE_INCLUDE(0) rec[-1]", "With S, line 5: .* observable 0 is random"),
    ],
)
@pytest.mark.filterwarnings("ignore:Random even without noise")
def test_s_stands_in_for_t_only_where_both_leave_the_outputs_certain(gates, ending, message):
    with pytest.raises(CircuitError, match=f"line 2.*S cannot stand in.*{message}"):
        Sampler(f"RX 0\n{gates}\nZ_ERROR(0.1) 0\n{ending}", decoder="matching")


@pytest.mark.parametrize("undoing", ["T_DAG 0", "R_Z(-0.25) 0", "TPP_DAG Z0", "T 0 0 0"])
def test_an_observable_beside_t_gates_is_decoded_with_s_in_the_model(undoing):
    ending = f"H 0 1 2\nCX 0 2 0 1\nH 0\n{undoing}\nMX 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
    assert_rate(counts_of(PHASE_FLIPS + ending, score="observables"), MAJORITY_FAILS)


def test_a_run_stops_at_errors_in_values(tmp_path):
    (tmp_path / "t.stim").write_text(BIT_FLIPS + READ_Y)
    config = {"circuits": str(tmp_path / "t.stim"), "decoder": "matching", "seed": 1}
    stop = {"max_errors": 50, "max_shots": 10**5}
    scored = in_process.run(config | {"score": "exp_val", "stop": stop}, tmp_path / "a", shard_shots=500)
    (row,) = scored.to_dict("records")
    assert 50 <= row["errors"] < 150
    assert row["exp_val_mean"] == pytest.approx([HALF * (1 - 2 * row["error_rate"])])
    plain = in_process.run(config | {"stop": {"max_shots": 10}}, tmp_path / "b")
    assert plain.point_id[0] != row["point_id"]

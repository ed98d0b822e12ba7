"""Calibration tables sampled exactly or twirled, crosstalk, and what decoupling does to them."""

import math
from pathlib import Path

import numpy as np
import pytest

from oracles.sampling import assert_binomial
from qecsweep import InputError, Sampler
from qecsweep.config.sweep import load_sweep, read_sweep
from qecsweep.driver.finder import searches_of
from qecsweep.noise.kinds import kinds_in
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.sampler.program import compile_task

SHOTS = 50_000
TABLE = """\
gate,qubits,error,duration (ns),T1 (us),T2 (us),p01,p10,ZZ (kHz)
,*,,,2,1
1q,*,0,100
2q,*,0,100
R,*,0,100
M,*,,500,,,1%,0.08
"""
CALIBRATION = {"model": "calibration", "table": "device.csv"}
SURFACE = {"generator": "surface_code:rotated_memory_x", "grid": {"d": 3}}
LINE = "QUBIT_COORDS(0) 0; QUBIT_COORDS(1) 1; QUBIT_COORDS(3) 2; "


@pytest.fixture
def points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def built(text=None, table=TABLE, noise=CALIBRATION, **config):
        Path("device.csv").write_text(table)
        if text:
            Path("c.stim").write_text(f"{text}; OBSERVABLE_INCLUDE(0)".replace(";", "\n"))
        config |= {"circuits": "c.stim"} if text else {}
        return list(load_sweep({"noise": noise, "stop": {"max_shots": 1}, **config}))

    return built


def assert_ones(point, chances):
    shots = Sampler(format_circuit(point.task.circuit), measurements=True, seed=1).sample(SHOTS)
    assert_binomial(shots.measurements.sum(axis=0), SHOTS, chances)


def test_a_table_is_exact_by_default_and_its_twirl_is_on_the_grid(points):
    exact, twirled = points("X 0 1 2; TICK; M 0 !1; TICK; M 2", grid={"twirl": [False, True]})
    assert exact.label.noise_model.endswith("; relaxation exact; readout exact")
    assert twirled.label.noise_model.endswith("; relaxation twirled; readout twirled")
    assert [each.label.noise_model.partition(":")[0] for each in (exact, twirled)] == [
        "calibration (exact)",
        "calibration (twirled)",
    ]
    kept = math.exp(-0.25)
    assert_ones(exact, [0.92, 0.08, 0.92 * kept + 0.01 * (1 - kept)])
    assert_ones(twirled, [0.955, 0.045, (1 + 0.91 * kept) / 2])


@pytest.mark.parametrize(
    ("rows", "config", "remark", "engine"),
    [
        ("", SURFACE, "relaxation exact; readout exact", "frames"),
        (",1,,,2,3", SURFACE, "relaxation twirled where T2 > T1; readout exact", "frames"),
        (",999,,,2,3", SURFACE, "relaxation twirled where T2 > T1; readout exact", "frames"),
        (",1-2,,,,,,,30", SURFACE, "relaxation exact; readout exact; ZZ twirled", "frames"),
        ("", SURFACE | {"method": "stratified"}, "relaxation twirled; readout twirled", "Pauli faults"),
        ("", {"text": "H 0; T 0; TICK; M 1; TICK; MX 0"}, "relaxation exact; readout exact", "state vector"),
        ("", {"text": "T 0 1 2 3 4 5 6 7 8 9 10; TICK; M 1"}, "twirled; readout twirled", "Pauli faults"),
    ],
)
def test_the_column_says_what_had_to_be_twirled(points, rows, config, remark, engine):
    (point,) = points(table=TABLE + rows, **config)
    assert point.label.noise_model.endswith(remark)
    assert compile_task(point.task).engine_name == engine


def test_one_search_does_not_join_exact_and_twirled_points(tmp_path, monkeypatch):
    """Only the smaller code is narrow enough for coherent crosstalk."""
    monkeypatch.chdir(tmp_path)
    Path("device.csv").write_text(TABLE + ",0-2,,,,,,,30")
    config = {"generator": "repetition_code:memory", "decoder": "matching", "grid": {"d": [3, 7]}}
    config |= {"find": {"threshold": "scale", "range": [0.5, 2]}}

    with pytest.raises(InputError, match=r"twirled differently.*d=3.*ZZ exact.*d=7.*ZZ twirled"):
        searches_of(read_sweep(config | {"noise": CALIBRATION}))
    (search,) = searches_of(read_sweep(config | {"noise": CALIBRATION | {"twirl": True}}))
    assert search.noise_model.endswith("ZZ twirled")


def test_a_budgets_variants_all_run_as_their_point_does(points):
    """The gate's noise just makes up for what the long T2 lacks, and would not at 0.8 times its strength."""
    table = TABLE.replace(",*,,,2,1", ",*,,,200,400").replace("1q,*,0,", "1q,*,0.002,")
    text = "H 0; TICK; M 1 2 3 4 5 6 7 8 9 10; TICK; H 0; TICK; M 0"
    (alone,) = points(text, table)
    varied = points(text, table, noise=CALIBRATION | {"budget": True})

    assert "relaxation exact" in alone.label.noise_model
    assert {compile_task(point.task).engine_name for point in varied} == {"frames"}
    assert len({point.label.noise_model for point in varied}) == 1


def test_ibms_two_readout_errors_are_read(points):
    table = "Qubit,sx error,Readout assignment error,Prob meas0 prep1,Prob meas1 prep0\n*,0,0.06,0.1,0.02"
    (point,) = points("X 0; R 1; M 0 1", table)
    assert_ones(point, [0.9, 0.06 * 0.9 + 0.94 * 0.02])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1%,0.08", "1%", "has no p10 for M on qubit 0"),
        ("R,*,0,100", "R,*,0,100,,,0.1", "line 5.*belongs to a measurement"),
        ("2q,*,0,100", "2q,*,0,100,,,,,30", "name each in place of"),
        ("2q,*,0,100", ",0-1,,,,,,,30\n,1-0,,,,,,,20", "line 5: ZZ takes one value"),
        ("2q,*,0,100", ",0-1,,,,,,,30 ns", "not a number such as 30 kHz"),
        ("2q,*,0,100", "2q,*,0,100 Hz", "not a number such as 35"),
    ],
)
def test_what_a_table_gets_wrong_is_named(points, old, new, message):
    with pytest.raises(InputError, match=message):
        points("M 0 1", TABLE.replace(old, new))


def test_zz_of_a_table_shifts_a_neighbours_frequency_by_its_value(points):
    table = "gate,qubits,error,duration (ns),ZZ (kHz)\nM,*,0,500\n1q,*,0,0\n,0-1,,,-200\n,0-7,,,900"
    for flip, sign in (("I", 1), ("X", -1)):
        (point,) = points(f"H 0; {flip} 1; TICK; M 2; TICK; MY[noiseless] 0", table)
        # The two states of qubit 1 put qubit 0 at half the splitting above and below its mean frequency.
        assert_ones(point, [0, (1 - sign * math.sin(2 * math.pi * -100e3 * 500e-9)) / 2])


@pytest.mark.parametrize("pulse", ["I", "X"])
def test_a_pulse_echoes_coherent_crosstalk_and_not_its_twirl(points, pulse):
    text = f"{LINE}RX 0 1 2; TICK; TICK; {pulse} 0; TICK; TICK; MX 0 1 2"
    coherent, twirled = points(
        text, noise={"model": "crosstalk"}, grid={"theta": 0.1, "twirl": [False, True]}
    )
    left = math.sin(math.pi * 0.4 / 2) ** 2 * (pulse == "I")
    assert_ones(coherent, [left, left, 0])
    assert_ones(twirled, np.array([1, 1, 0]) * (1 - math.cos(math.pi * 0.1) ** 4) / 2)
    assert kinds_in(coherent.task.circuit) == kinds_in(twirled.task.circuit) == ["crosstalk"]


def test_pulses_even_out_relaxation_between_the_levels(points):
    table = TABLE.replace("1%,0.08", "0,0") + "X,*,0.03,50"
    plain, pulsed = points("X[noiseless] 1; TICK; M 2; TICK; M 0 1", table, grid={"pulses": [0, 2]})
    assert_ones(plain, [0, 0, math.exp(-0.25)])
    ones = np.array([0, 1]) * math.exp(-0.05)
    for decay in (0.1, 0.05):
        ones = (0.02 + 0.96 * (1 - ones)) * math.exp(-decay)
    assert_ones(pulsed, [0, *ones])
    assert "decoupling" in kinds_in(pulsed.task.circuit)


def test_pulses_echo_zz_with_a_busy_neighbour_and_not_with_a_pulsed_one(points):
    table = "gate,qubits,error,duration (ns),ZZ (kHz)\nM,*,0,500\n1q,*,0,10\n,0-1,,,400\n,2-3,,,400"
    text = "RX[noiseless] 0 2; TICK; M 1; TICK; MX[noiseless] 0 2; I[noiseless] 3"
    plain, pulsed = points(text, table, grid={"pulses": [0, 4]})
    flip = math.sin(math.pi * 0.1) ** 2
    assert_ones(plain, [0, flip, flip])
    assert_ones(pulsed, [0, 0, flip])
    with pytest.raises(InputError, match="Give an even number"):
        points(text, table, grid={"pulses": 3})


@pytest.mark.filterwarnings("ignore:.*distance 2")
def test_neighbours_get_crosstalk_unless_they_share_a_gate(points):
    (point,) = points(
        **SURFACE,
        noise=[CALIBRATION, {"model": "crosstalk", "theta": 0.01, "twirl": True}],
        decoder="matching",
    )
    moments = format_circuit(point.task.circuit).split("TICK")
    assert [moment.count("E[crosstalk]") for moment in moments[:4]] == [24, 24, 18, 18]


@pytest.mark.parametrize(
    ("text", "noise", "message"),
    [
        ("M 0 1", [], "qubit 0 has no place"),
        ("QUBIT_COORDS(1) 0 1; M 0 1", [], "Qubits 0 and 1 have the same place"),
        (f"{LINE}CX 1 2; TICK; M 0", [{"model": "leakage", "p_leak": 0.1}], "coherent crosstalk has no rule"),
    ],
)
def test_crosstalk_is_refused_where_it_has_no_meaning(points, text, noise, message):
    with pytest.raises(InputError, match=message):
        points(text, noise=[*noise, {"model": "crosstalk", "theta": 0.1}])


@pytest.mark.parametrize("axis", ["X", "YY"])
def test_an_over_rotation_has_its_twirl(points, axis):
    noise = {"model": "over_rotation", "axis": axis, "theta": 0.2}
    coherent, twirled = points(
        "CZ 0 1; TICK; II 0 1; TICK; M 0 1", noise=noise, grid={"twirl": [False, True]}
    )
    assert any(each.tag == "noise" for each in written(coherent.task.circuit))
    assert_ones(twirled, [(1 - math.cos(0.2 * math.pi) ** 2) / 2] * 2)

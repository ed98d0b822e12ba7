import itertools
import math

import numpy as np
import pytest
import stim
from scipy.stats import binomtest

import qecsweep
from qecsweep import InputError
from qecsweep.config.sweep import load_sweep, read_sweep
from qecsweep.noise.erasure import with_erasures
from qecsweep_kernels.circuit.model import unrolled, written
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.text import format_circuit

TABLE = """\
gate,qubits,error,duration (ns),T1 (us),T2 (us)
,0,,,100,80
,1,,,50,100
,2,,,20,30
1q,*,0.001,25
H,2,0.002,30
CZ,1-0,0.01,40
M,0,0.02,500
M,1,0.03,500
R,*,0.004,100
"""
DEVICE_CIRCUIT = "CZ 0 1; H 2; TICK; MR 0 1; S 2"


def parsed(text):
    return parse_circuit(text.replace(";", "\n"))


@pytest.fixture
def noisy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def circuit(text, layers, **grid):
        (tmp_path / "circuit.stim").write_text(text.replace(";", "\n"))
        sweep = read_sweep(
            {"circuits": "circuit.stim", "noise": layers, "grid": grid, "stop": {"max_shots": 1}}
        )
        return sweep.recipe.source(sweep.labels[0]).task.circuit

    return circuit


@pytest.fixture
def calibrated(noisy, tmp_path):
    def circuit(table, text=DEVICE_CIRCUIT, **keys):
        (tmp_path / "device.csv").write_bytes(table.encode())
        return noisy(text, {"model": "calibration", "table": "device.csv", "twirl": True, **keys})

    return circuit


def test_layers_add_up_each_with_its_own_parameter(noisy):
    layers = [
        {"model": "depolarizing", "after": "2q", "p": "10 * p"},
        {"model": "depolarizing", "after": ["h", "idle"]},
        {"model": "over_rotation", "axis": "zz"},
    ]
    assert noisy("CZ 0 1; H 2; TICK; S 0", layers, p=0.01, theta=0.25) == parsed(
        "CZ 0 1; R_ZZ[noise](.25) 0 1; DEPOLARIZE2(.1) 0 1; H 2; DEPOLARIZE1(.01) 2; TICK;"
        "S 0; DEPOLARIZE1(.01) 1 2"
    )


def test_leakage_and_loss_go_on_a_circuits_own_noise(noisy):
    layers = [{"model": "leakage"}, {"model": "loss", "after": ["2q", "measure"]}]
    assert noisy("H 0; CZ 0 1; M(.1) 0", layers, p_leak=0.01, p_loss=0.02) == parsed(
        "H 0; CZ 0 1; LOSS(.02) 0 1; LEAKAGE(.01) 0 1; M(.1) 0; LOSS(.02) 0"
    )


def test_two_models_flip_a_result_independently(noisy):
    measurement, *_ = noisy("M 0", [{"model": "uniform", "p": 0.1}, {"model": "uniform", "p": 0.2}])
    assert measurement.args == pytest.approx([0.1 * 0.8 + 0.2 * 0.9])


def test_a_layer_adds_to_rescaled_noise(noisy):
    layers = [{"rescale_from": 0.1}, {"model": "over_rotation", "theta": 0.5}]
    assert noisy("H 0; M(.1) 0", layers, p=0.2) == parsed("H 0; R_Z[noise](.5) 0; M(.2) 0")


@pytest.mark.parametrize(
    ("layer", "own", "expected"),
    [({"rescale_from": 0.1}, "M(.1) 0", "M(.2) 0"), ({"model": "coherent", "theta": 0}, "M 0", "M(.2) 0")],
)
def test_tagged_noise_is_kept_in_the_circuit_and_in_the_decoders_model(tmp_path, layer, own, expected):
    text = "REPEAT 2 {{; X_ERROR[noiseless](.3) 0; }}; {}; OBSERVABLE_INCLUDE(0) rec[-1]"
    (path := tmp_path / "circuit.stim").write_text(text.format(own).replace(";", "\n"))
    config = {"circuits": str(path), "decoder_model": str(path), "decoder": "matching", "noise": layer}

    (point,) = read_sweep(config | {"grid": {"p": 0.2}, "stop": {"max_shots": 1}})

    assert point.task.circuit == point.decoder.model == parsed(text.format(expected))


def test_tagged_noise_alone_is_nothing_to_rescale(noisy):
    with pytest.raises(InputError, match="no noise to rescale"):
        noisy("X_ERROR[noiseless](.1) 0; M 0", {"rescale_from": 0.1}, p=0.2)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"model": "uniform"}, {"model": "erasur"}], r"Layer 2 .*Did you mean 'erasure'"),
        ([{"model": "uniform", "after": "2q"}], "no key 'after'. Its keys are p"),
        ([{"model": "uniform"}, {"rescale_from": 1}], "first layer"),
        ({"model": "depolarizing", "after": "idel"}, "Did you mean 'idle'"),
        ({"model": "depolarizing", "after": "CZ"}, "changes nothing: the circuit has nothing at CZ"),
        ({"model": "erasure", "erasure_fraction": 1}, "no depolarizing error"),
        ([{"model": "biased", "bias": 9}, {"model": "erasure", "erasure_fraction": 1}], "line 1: Only DEPOL"),
        ({"model": "over_rotation"}, "needs the parameter theta"),
        ({"model": "calibration"}, "needs the key 'table'"),
        ({"model": "uniform", "p": "2 * q"}, "noise.p: .*'q', which is not a parameter"),
    ],
)
def test_a_bad_layer_is_refused(noisy, layers, message):
    with pytest.raises(InputError, match=message):
        noisy("H 0", layers, p=0.01)


def test_a_model_that_finds_only_perfect_measurements_is_refused(noisy):
    with pytest.raises(InputError, match=r"changes nothing.* MPP\[noisy\]"):
        noisy("MPP Z0*Z1*Z2; TICK; MPP Z0*Z1*Z2", {"model": "uniform"}, p=0.01)


def test_an_erasure_takes_its_share_of_a_gates_errors(noisy):
    text = "H[noiseless] 0 1; CX[noiseless] 0 2 1 3; II 0 1; MXX 0 2 1 3; MZZ 0 2 1 3"
    layers = [{"model": "depolarizing"}, {"model": "erasure"}]
    circuit = format_circuit(noisy(text, layers, p=0.4, erasure_fraction=0.75))

    shots = qecsweep.Sampler(circuit, measurements=True, seed=1).sample(40_000)

    erased, wrong = shots.detectors.all(axis=1), shots.measurements[:, 2:].any(axis=1)
    for seen, chance in (erased, 0.3), (wrong & ~erased, 0.1), (wrong & erased, 0.3 * 15 / 16):
        assert binomtest(int(seen.sum()), 40_000, chance).pvalue > 1e-6


@pytest.mark.parametrize(
    "text",
    [
        str(
            stim.Circuit.generated(
                "surface_code:rotated_memory_x", distance=3, rounds=9, after_clifford_depolarization=0.1
            )
        ),
        "M 0 1 2; REPEAT 9 {; H 0; DEPOLARIZE1(.1) 0; M 0; CX rec[-4] 1; }; DETECTOR rec[-11]",
        "M 0; REPEAT 3 {; REPEAT 4 {; CX 0 1; DEPOLARIZE2(.1) 0 1; CZ rec[-1] 1; }; M 1; }; CZ rec[-4] 1",
    ],
)
def test_erasures_leave_every_lookback_on_its_own_result(text):
    def reads(circuit):
        """What each rec[-k] points at: the n-th result, or a herald."""
        records, found = [], []
        for instruction in unrolled(circuit):
            found += [records[-t.lookback] for t in instruction.targets if hasattr(t, "lookback")]
            if instruction.name.startswith(("M", "HERALDED")):
                kind = instruction.name[0]
                first = sum(known == kind for known, _ in records)
                records += [(kind, first + index) for index in range(len(instruction.targets))]
        return found, [record for record in records if record[0] == "H"]

    found, heralds = reads(with_erasures(parsed(text), 0.5, frozenset(["1q", "2q"])))
    assert heralds
    assert found == reads(parsed(text))[0] + heralds


def relaxation(time, t1, t2):
    """From the Kraus operators of amplitude damping and the dephasing that is left."""
    kept = math.exp(-time / t1)
    flip = (1 - math.exp(-time / t2) / math.sqrt(kept)) / 2
    damping = [np.diag([1, math.sqrt(kept)]), np.array([[0, math.sqrt(1 - kept)], [0, 0]])]
    paulis = [np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])]
    kraus = [
        each @ k for each in (math.sqrt(1 - flip) * np.eye(2), math.sqrt(flip) * paulis[2]) for k in damping
    ]
    return [sum(abs(np.trace(pauli @ k)) ** 2 / 4 for k in kraus) for pauli in paulis]


@pytest.mark.parametrize("scale", [1, 3])
def test_a_calibration_gives_each_operation_its_error_and_each_wait_its_relaxation(calibrated, scale):
    expected = [
        ("CZ", (0, 1), []),
        ("DEPOLARIZE2", (0, 1), [0.01 * scale]),
        ("H", (2,), []),
        ("DEPOLARIZE1", (2,), [0.002 * scale]),
        ("PAULI_CHANNEL_1", (2,), relaxation(0.010 * scale, 20, 30)),
        ("TICK", (), []),
        ("MR", (0,), [0.02 * scale]),
        ("MR", (1,), [0.03 * scale]),
        ("X_ERROR", (0, 1), [0.004 * scale]),
        ("S", (2,), []),
        ("DEPOLARIZE1", (2,), [0.001 * scale]),
        ("PAULI_CHANNEL_1", (2,), relaxation(0.575 * scale, 20, 30)),
    ]
    found = [(each.name, each.targets, list(each.args)) for each in calibrated(TABLE, scale=scale)]
    assert found == [(name, targets, pytest.approx(args)) for name, targets, args in expected]


def test_a_loop_within_a_moment_takes_all_its_time(calibrated):
    *_, wait, _ = written(calibrated(TABLE, "REPEAT 4 {; S 0; }; I[noiseless] 2; TICK"))
    assert wait.args == pytest.approx(relaxation(0.1, 20, 30))


def test_average_infidelities_are_converted(calibrated):
    noise = calibrated("gate,qubits,infidelity\n1q,*,0.02\n2q,*,0.04", "H 0; CZ 1 2", average_infidelity=True)
    assert [each.args for each in noise[1::2]] == [pytest.approx([0.03]), pytest.approx([0.05])]


@pytest.mark.parametrize(
    ("header", "cell", "keys", "expected"),
    [
        ("average gate infidelity", "0.04", {}, 0.05),
        ("Average fidelity (%)", "96", {}, 0.05),
        ("process fidelity", "0.96", {}, 0.04),
        ("fidelity", "0.96", {"average_infidelity": False}, 0.04),
    ],
)
def test_a_header_says_what_kind_of_error_it_holds(calibrated, header, cell, keys, expected):
    _, noise = calibrated(f"gate,qubits,{header}\nCZ,*,{cell}", "CZ 0 1", **keys)
    assert noise.args == pytest.approx([expected])


@pytest.mark.parametrize(
    "names", [("control", "target"), ("Control qubit", "Target qubit"), ("qubit1", "qubit2"), ("q_a", "q_b")]
)
def test_columns_are_read_by_name_in_any_order(calibrated, names):
    rows = [("gate", *names, "error"), ("CX", "0", "1", "0.01"), ("CX", "1", "0", "0.02")]
    for order in itertools.permutations(range(4)):
        table = "\n".join(",".join(row[at] for at in order) for row in rows)
        assert calibrated(table, "CX 0 1 1 0") == parsed(
            "CX 0 1; DEPOLARIZE2(.01) 0 1; CX 1 0; DEPOLARIZE2(.02) 1 0"
        )


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("CX 0 1", ["CX,0-1", "CX,1-0", "2q,0-1", "2q,1-0", "CX,*", "2q,*"]),
        ("MX 0", ["MX,0", "measure,0", "M,0", "MX,*", "measure,*", "M,*"]),
    ],
)
def test_the_most_specific_row_wins(calibrated, text, rows):
    for best in range(len(rows)):
        table = sorted(f"{row},0.0{rank + 1}" for rank, row in enumerate(rows) if rank >= best)
        assert calibrated("\n".join(["gate,qubits,error", *table]), text)[-1].args == ((best + 1) / 100,)


@pytest.mark.parametrize(("row", "time"), [("MR,*,,900", 0.6), ("MR,0,,900", 0.9)])
def test_the_most_specific_rows_give_the_duration_of_mr(calibrated, row, time):
    *_, wait = calibrated(TABLE + row, "MR 0; I[noiseless] 2")
    assert wait.args == pytest.approx(relaxation(time, 20, 30))


def test_a_measured_t2_above_twice_t1_is_pure_damping(calibrated):
    *_, wait = calibrated(TABLE.replace("20,30", "20,43"), "M 0; I[noiseless] 2")
    assert wait.args == pytest.approx(relaxation(0.5, 20, 40))


def test_without_ticks_a_qubit_relaxes_before_it_is_measured(calibrated):
    assert calibrated(TABLE, "S 0; S 0; M 0 1") == calibrated(TABLE, "S 0; TICK; S 0; TICK; M 0 1")


IBM_PAIRS = """\
Qubit,T1 (us),T2 (us),Frequency (GHz),Anharmonicity (GHz),Readout assignment error ,Prob meas0 prep1 ,\
Prob meas1 prep0 ,Readout length (ns),ID error ,Z-axis rotation (rz) error ,\u221ax (sx) error ,\
Pauli-X error ,ECR error ,Gate time (ns),Operational,Single-qubit gate length (ns)
0,100,80,4.7,-0.31,0.02,0.03,0.01,1200,0.0002,0,0.0002,0.0002,,,true,60
1,50,103,4.8,-0.31,0.03,0.04,0.02,1200,0.0004,0,0.0004,0.0004,1_2:0.0011;1_0:0.0012,1_2:660;1_0:533.3,true,60
2,20,30,4.6,-0.31,0.04,0.05,0.03,1200,0.0006,0,0.0006,0.0006,2_3:1,2_3:660,true,60
"""
IBM_PARTNERS = """\
"Qubit","T1 (us)","T2 (us)","Readout assignment error","Readout length (ns)","Single-qubit gate length (ns)",\
"RX error","Z-axis rotation (rz) error","\u221ax (sx) error","CZ error","Gate length (ns)","RZZ error",\
"MEASURE error","MEASURE_2 error","Operational"
"0","100","80","0.02","1200","60","0.0002","0","0.0002","1:0.0012","1:533.3","1:0.005","0.021","0.1","Yes"
"1","50","103","0.03","1200","60","0.0004","0","0.0004","2:0.0011;0:0.0012","2:660;0:533.3","","0.03","","Yes"
"2","20","30","0.04","1200","60","0.0006","0","0.0006","1:0.0011","1:660","","0.04","","Yes"
"""
# A depolarizing channel of probability p on n qubits has the average infidelity p / (1 + 2^-n).
IBM_BY_HAND = """\
gate,qubits,error,duration (ns),T1 (us),T2 (us)
H,0,0.0003,60,100,80
H,1,0.0006,60,50,100
H,2,0.0009,60,20,30
S,*,0,0
2q,0-1,0.0015,533.3
2q,1-2,0.001375,660
""" + "".join(f"{gate},{qubit},0.0{qubit + 2},1200\n" for gate in "MR" for qubit in range(3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "export", [IBM_PAIRS, IBM_PARTNERS, IBM_PARTNERS.replace(",", ";").replace(".", ",")]
)
def test_ibms_export_is_read_as_it_is(calibrated, export):
    text = "RX 0 1; TICK; H 0 2; S 1; TICK; CX 0 1; TICK; CZ 2 1; TICK; MR 1; M 0"
    found, expected = (calibrated(table, text) for table in (export, IBM_BY_HAND))
    assert [(i.name, i.targets, i.args) for i in found] == [
        (i.name, i.targets, pytest.approx(i.args)) for i in expected
    ]


def test_an_older_export_lacks_only_the_length_of_a_gate_on_one_qubit(calibrated):
    older = "\n".join(row.rpartition(",")[0] for row in IBM_PAIRS.splitlines())
    with pytest.warns(UserWarning, match="they take 60 ns"):
        assert calibrated(older, "H 0; TICK; CX 0 1") == calibrated(IBM_PAIRS, "H 0; TICK; CX 0 1")


def test_beside_sx_rz_is_a_rotation_and_no_reset(calibrated):
    table = "gate,qubits,error\nsx,0,0.002\nrz,0,0\nreset,0,0.01"
    assert calibrated(table, "R 0; T 0") == parsed("R 0; X_ERROR(.01) 0; T 0; DEPOLARIZE1(0) 0")


WIDE = """\
Qubit,T1 [\xb5s],T2 [\xb5s],Readout error (%),Readout length,H error,H time,\
S gate error,S time,Reset error,Reset time
Q0,100,80,2,0.5 us,,,,,0.004,100 ns
Q1,50,100,3,0.5 us,,,,,0.004,100 ns
Q2,20,30,,,2e-3,30ns,0.1%,25ns,N/A,
"""


@pytest.mark.parametrize(
    "table",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "Device 7, Monday\n\n" + TABLE.replace(",", ";").replace("0.", "0,") + ";;;\n# end\n",
        TABLE.replace(",", "\t").upper().replace("1-0", "(1, 0)"),
        TABLE.replace("1-0", '"q0,q1"').replace(",0.", ", 0.") + TABLE,
        WIDE.replace("Reset time", "Reset time,CZ error,CZ duration_ns") + "0_1,,,,,,,,,,,0.01,40",
    ],
)
def test_a_table_gives_the_same_noise_however_it_is_saved(calibrated, table):
    assert calibrated(table) == calibrated(TABLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CZ,1-0", "CZ,1-2", "line 1: device.csv has no error for CZ on qubits 0 1"),
        ("1q,*", "X,*", "line 5: device.csv has no error for S on qubit 2"),
        (",2,,,20,30\n", "", "has no T1 for qubit 2"),
        ("0.01,40", "0.01,", "has no duration for CZ on qubits 0 1"),
        ("20,30", "20,30 ms", "T2 of qubit 2 is 1.5e.03 times its T1"),
        ("0.01,40", "1,40", "Line 7 of device.csv gives CZ on qubits 0 1 an error of 1"),
        ("CZ,1-0", "CZ,1", "line 7: error: This belongs to 2 qubits, and is given for 1"),
        (",0,,", ",0-1,,", "line 2: T1 .*belongs to 1 qubit,"),
        ("error,", "infidelity,", "'infidelity' may be an average or a process"),
        ("T2 (us)", "T2 (us),leakage error", "line 1: It is unclear what the column 'leakage error'"),
        ("T1 (us),T2 (us)", "mean T1 (us),mean T2 (us)", "unclear what the column 'mean T1"),
        ("T2 (us)\n,0,,,100,80", "T2 (us),T2* (us)\n,0,,,100,80,9", r"T2\* .*column 'T2 .us.' gives another"),
        ("gate,qubits,error", "gate,qubit,qubit", "line 5: The columns 'qubit' and 'qubit' both"),
        ("duration (ns)", "duration", "line 5: .* 'duration' has none"),
        ("0.02,500", "2,500", "line 8: error: '2' is above 1"),
        ("0.02,500", "-0.02,500", "line 8: error: '-0.02' is not a number"),
        ("M,1", "M,0", "line 9: error: Line 8 gives another value"),
        ("CZ,", "CZZ,", "line 7: 'CZZ' is neither"),
        ("H,2", "H,", "line 6: '' names no qubits"),
        ("100,80", "100,80,5", "line 2: There are more cells"),
        ("qubits", "where", "no row of headers"),
    ],
)
def test_what_a_table_lacks_or_gets_wrong_is_named(calibrated, old, new, message):
    with pytest.raises(InputError, match=message):
        calibrated(TABLE.replace(old, new))


@pytest.mark.parametrize(("decimal", "thousands"), [".,", ",."])
def test_a_thousands_separator_is_never_taken_for_a_decimal_mark(calibrated, decimal, thousands):
    table = TABLE.replace(",", ";").replace(".", decimal)

    with pytest.raises(InputError, match=f"line 8: duration .* Write 1500 or 1{thousands}5000"):
        calibrated(table.replace("500", f"1{thousands}500"))
    assert calibrated(table.replace("500", f"500{decimal}000")) == calibrated(TABLE)


def test_durations_without_decay_times_are_said_to_change_nothing(calibrated):
    with pytest.warns(UserWarning, match="durations change nothing"):
        calibrated("\n".join(",".join(row.split(",")[:4]) for row in TABLE.splitlines()))


def test_a_column_that_is_not_read_is_named(calibrated):
    with pytest.warns(UserWarning, match="ignored: 'frequency'"):
        calibrated(TABLE.replace("T2 (us)", "T2 (us),frequency"))


def test_a_function_gets_the_clean_circuit_and_its_parameters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "import stim\n"
        "def flips(circuit, q):\n"
        "    assert 'ERROR' not in circuit\n"
        "    return stim.Circuit(circuit.replace('MR ', f'MR({q}) '))\n"
    )
    config = {
        "generator": "repetition_code:memory",
        "noise": {"model": "mine.py:flips"},
        "stop": {"max_shots": 1},
    }

    sweep = load_sweep(config | {"grid": {"d": 3, "q": [0.123456789, 0.2]}})

    assert {each.args for each in written(sweep[0].task.circuit) if each.name == "MR"} == {(0.123456789,)}
    assert sweep.labels[0].noise_model == "flips"
    with pytest.raises(InputError, match=r"noise function is missing .*'q'"):
        load_sweep(config | {"grid": {"d": 3}})

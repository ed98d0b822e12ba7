"""IF blocks and bounded retries: their shots, their text, their noise and their decoder's model."""

import random

import numpy as np
import pytest
import stim

from oracles import dense
from oracles.sampling import (
    assert_binomial,
    assert_distribution,
    assert_same_rates,
    engine_for,
    histogram,
    sample,
)
from qecsweep import CircuitError, Sampler
from qecsweep.config.examples import example_path
from qecsweep.noise.layers import LAYERS
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.quarter_turns import on_qubits, quarter_turns
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.decoders.models.model import ErrorModel

SHOTS = 20_000


def lines(text):
    return text.replace(";", "\n")


def records_of(text, device="cpu"):
    return sample(engine_for(lines(text), device, measurements=True), SHOTS).measurements


def random_body(rng, length):
    steps = dense.random_circuit(rng, 3, length, max_records=3)[:length]
    return [
        *(step for step in steps if step[0] != "EXP_VAL"),
        ("AMPLITUDE_DAMPING", [0.3], [rng.randrange(3)]),
    ]


def test_blocks_of_any_gates_and_noise_follow_the_density_matrix(device):
    rng = random.Random(1)
    for _ in range(20):
        inner = ("IF", [*random_body(rng, 3), ("READOUT_NOISE", [0.1, 0.4], ["rec[-1]"])], ["rec[-2]"])
        circuit = [
            *[("H", [], [0]), ("MR", [], [0]), ("R_PAULI", [0.7], ["Y1"]), ("MPP", [], ["Z1"])],
            *random_body(rng, 4),
            (
                "IF",
                [*random_body(rng, 6), *[inner] * rng.randint(0, 1)],
                rng.sample(["rec[-1]", "rec[-2]"], rng.randint(1, 2)),
            ),
            *[("MPP", [], [f"{rng.choice('XYZ')}{qubit}"]) for qubit in range(3)],
        ]
        text = dense.as_text(circuit)
        assert_distribution(histogram(records_of(text, device)), dense.simulate(circuit, 3)[0], SHOTS, text)


@pytest.mark.parametrize(
    "body",
    [
        "CH 0 1; CCX 0 1 2; U3(0.3, 0.2, 0.9) 1; CS_DAG 2 0; R_YY(0.3) 0 2; TPP_DAG !X0*Y1; SPP Z2",
        "MRY(0.2) !0; MXX 1 !2; MPAD(0.1) 1; RX 1; MPP !Z2; CZ 0 rec[-2] sweep[0] 1",
        "E(0.3) X0 Y1; ELSE_CORRELATED_ERROR(0.6) Z0; Y_ERROR(1) 2; HERALDED_ERASE2(0.4) 0 1; "
        "DEPOLARIZE1(1) 2",
        "HERALDED_PAULI_CHANNEL_1(0.1, 0.2, 0, 0.3) 0; READOUT_NOISE(0.2) rec[-1]; "
        "REPEAT 2 {; THERMAL_RELAXATION(0.3, 0.5, 0.4) 1; SQRT_X_DAG 2; }",
    ],
    ids=["gates", "collapses", "noise", "heralds and loops"],
)
def test_a_block_is_its_body_or_nothing(body):
    opening, closing = "R_Y(0.4) 0 2; R_X(0.3) 1; CX 0 1", "MX 0; MY 1; M 2"
    found = records_of(f"H 3; M 3; {opening}; IF rec[-1] {{; {body}; }}; {closing}")
    ran, skipped = found[found[:, 0], 1:], found[~found[:, 0], 1:]
    assert not skipped[:, :-3].any()
    for ours, text in ((ran, f"{opening}; {body}; {closing}"), (skipped[:, -3:], f"{opening}; {closing}")):
        counts = histogram(ours), histogram(records_of(text))
        keys = [*(counts[0] + counts[1])]
        assert_same_rates(*([each[key] for key in keys] for each in counts), len(ours), SHOTS)


def test_each_clifford_gate_is_its_quarter_turns():
    for name, gate in stim.gate_data().items():
        if gate.is_unitary and not gate.takes_pauli_targets:
            (axes, last), qubits = quarter_turns(name), range(len(gate.tableau))
            turns = "".join(f"SPP {on_qubits(axis, qubits)}\n" for axis in axes)
            tableau = stim.Circuit(f"I {qubits[-1]}\n{turns}").to_tableau()
            assert tableau.then(stim.PauliString(last).to_tableau()) == gate.tableau


def test_a_block_of_paulis_needs_no_state_vector():
    text = lines("H 0 1; M 0 1; IF rec[-1] rec[-2] {; X 2; Y 3; }; M 2 3")
    found = records_of(text)
    assert engine_for(text).program.width == 0
    assert np.array_equal(found[:, 0] ^ found[:, 1], found[:, 2] & found[:, 3])


def test_a_loop_stops_at_its_first_success(device):
    found = records_of("REPEAT 3 WHILE rec[-1] {; R_X(0.5) 1; MPAD 1; RX 0; M 0; }; M 1", device)
    assert_binomial(found[:, :6].sum(axis=0), SHOTS, [1, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 8])
    assert_binomial(found[:, 6].sum(), SHOTS, 1 / 2 * 1 / 2 + 1 / 4 + 1 / 4 * 1 / 2)


def test_the_canonical_text_reads_back():
    circuit = parse_circuit(lines("M 0; repeat 3 while REC[-1]{; if rec[-1] { REPEAT 2 {; S 0; }}; M 0; }"))
    assert parse_circuit(format_circuit(circuit)) == circuit


@pytest.mark.parametrize("tick", ["", "TICK"])
def test_a_blocks_moments_take_time_only_where_it_runs(tick):
    circuit = parse_circuit(lines(f"I[noiseless] 1; M 0; {tick}; IF rec[-1] {{; S 0; }}; {tick}; H 0"))
    noisy = LAYERS["depolarizing"].apply(circuit, {"p": 0.1}, after=("1q", "idle"))
    both = "DEPOLARIZE1(0.1) 0; DEPOLARIZE1(0.1) 1"
    expected = f"I[noiseless] 1; M 0; {tick}; IF rec[-1] {{; S 0; {both}; }}; {tick}; H 0; {both}"
    assert noisy == parse_circuit(lines(expected))


TELEPORTED = "RX 0 1; {t} 1; CX 0 1; M(0.1) 1; {correction}; {t}_DAG 0; MX 0; DETECTOR rec[-1]"


@pytest.mark.parametrize(("t", "gate"), [("T", "S"), ("S", "Z")])
def test_the_model_of_a_teleported_gate_has_its_correction_as_feedback(t, gate):
    text = lines(TELEPORTED.format(t=t, correction=f"IF rec[-1] {{; {gate} 0; Z_ERROR(0.01) 0; }}"))
    stand_in = lines(TELEPORTED.format(t="S", correction="CZ rec[-1] 0; Z_ERROR(0.01) 0"))
    assert ErrorModel(parse_circuit(text), "whole").dem == stim.Circuit(stand_in).detector_error_model()
    wrong = 0.05 if t == "T" else 0.1
    fired = Sampler(text, seed=1).sample(SHOTS).detectors.sum()
    assert_binomial(fired, SHOTS, wrong + 0.005 * (1 - 2 * wrong))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("M 0; CS rec[-1] 1", r"line 2: .*IF rec\[-1\] \{"),
        ("M 0; IF rec[-2] {; }", "line 2: .*past the start"),
        ("M 0; IF {; }", "line 2: .*at least one record"),
        ("M 0; IF rec[-1]", "line 2: write a block as"),
        ("M 0; IF rec[-1] {; X 0", "line 2: this IF block is never closed"),
        ("M 0; IF rec[-1] {; END_IF", "line 3: a block ends with"),
        ("M 0; IF rec[-1] {; M 1; DETECTOR rec[-1] rec[-2]; }", "line 4: every shot has this DETECTOR"),
        ("M 0; IF rec[-1] {; EXP_VAL X0; }", "line 3: every shot has this EXP_VAL"),
        ("M 0; REPEAT 2 WHILE rec[-2] {; M 0; }", "line 2: WHILE reads the records of the pass"),
        ("M 0" + "; IF rec[-1] {" * 5, "line 6: IF and WHILE may nest 4 deep"),
        ("M 0; IF rec[-1] {; X 0; }; OBSERVABLE_INCLUDE(0) Z0", "line 5: .*no meaning beside IF"),
        ("LOSS(0.1) 1; M 0; IF rec[-1] {; X 0; }", "line 3: .*beside leakage or loss"),
        (
            "M(0.1) 0; IF rec[-1] {; S 0; }; M(0.1) 0; OBSERVABLE_INCLUDE(0) rec[-1]",
            "line 3: S runs only in some",
        ),
        (
            "REPEAT 2 WHILE rec[-1] {; M(0.1) 0; }; OBSERVABLE_INCLUDE(0) rec[-1]",
            "line 2: M runs only in some",
        ),
    ],
)
def test_refusals_give_the_line_and_the_way_out(text, message):
    with pytest.raises(CircuitError, match=message):
        Sampler(lines(text), decoder="matching")


def test_the_packaged_teleportation_needs_its_correction():
    text = example_path("t_teleportation").with_suffix(".stim").read_text()
    corrected = Sampler(text, postselect="all", seed=1).counts(SHOTS)
    assert (corrected.errors, corrected.discards) == (0, 0)
    uncorrected = engine_for(text.replace("    S_DAG 0", "    I 0")).counts(SHOTS, 0)
    assert_binomial(uncorrected.errors, SHOTS, 1 / 4)


def test_a_discard_that_would_keep_the_failures_is_refused():
    seldom = "REPEAT 2 WHILE rec[-1] {\nR 0\nR_X(0.8) 0\nM 0\n}\nDISCARD rec[-1]"
    with pytest.raises(CircuitError, match=r'line 6: this DISCARD is random.*reference = "raw"'):
        Sampler(seldom)

    counts = Sampler(seldom, reference="raw", seed=1).counts(10_000)

    assert_binomial(counts.discards, 10_000, np.sin(0.4 * np.pi) ** 4)

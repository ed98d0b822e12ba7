import itertools
import json
import random
from pathlib import Path

import pytest
import stim

from qecsweep_kernels.circuit.contents import contents_of, detector_coordinates
from qecsweep_kernels.circuit.foreign_noise import dropped_noise_warnings
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.circuit.text import circuit_digest, format_circuit
from qecsweep_kernels.errors import CircuitError

DATA = Path(__file__).parent / "data"
CASES = json.loads((DATA / "cases.json").read_text())
MALFORMED = json.loads((DATA / "malformed.json").read_text())
CLEAN = "RX 0\nT 0\nDEPOLARIZE1(0.001) 0\nREPEAT 2 {\nMPP X0*Z1\n}\nDETECTOR rec[-1] rec[-2]\n"


@pytest.mark.parametrize("case", MALFORMED, ids=lambda case: case["name"])
def test_a_malformed_circuit_is_refused_at_its_line(case):
    with pytest.raises(CircuitError) as caught:
        parse_circuit(case["circuit"])
    assert caught.value.line == case["line"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("LEVEL_TRANSITION[a] 0", "LEVEL_TRANSITION is leakage that cannot"),
        ("CZ(0.1, 0.1, 0, 0) 0 1", "set spread"),
        ("LEAKAGE_RULE[spred](0.1)", "no leakage rule 'spred'"),
        ("LEAKAGE_RULE[lost_partner](0.5, 0.5, 0.5)", "sum to at most 1"),
        ("M[LEAKAGE_PROJECTION_Z: (0.9, 2)] 0", r"M\[LEAKAGE_PROJECTION_Z\] .* leaked_readout"),
        ("I[LEAKAGE_TRANSITION_1: (0.1, 1-->2)] 0", "Only U-->2 and 2-->U"),
        ("X_ERROR[CONDITIONED_ON_SELF: 2](0.1) 0", "CONDITIONED_ON_SELF"),
        ("I[leaky<0>] 0", r"I\[leaky\]"),
        ("M 0\nREADOUT_NOISE(0.1, 0.2, 0.3) rec[-1]", "takes 1 or 2 argument"),
        ("DEPOLARISE1(0.1) 0", "Did you mean 'DEPOLARIZE1'"),
        ("X_ERROR (0.1) 0", "Remove the space"),
        ("X_ERROR({p}) 0", "placeholder"),
        ("REPEAT 1000000000000 {\nH 0\n}", "limit of 40,000,000"),
        ("REPEAT 1000 {\nREPEAT 101 {\nR_X(0.5) 0\nT 0\n}\n}", "line 4: .* 100,000 rotations"),
        ("REPEAT 1 {\n" * 100, "nest 64 deep"),
        ("I[R_Z(-1e308)] 0", "modulo 2"),
        ("H 16777216", "highest index"),
        ("H " + "9" * 5000, "takes qubits"),
        ("OBSERVABLE_INCLUDE(1e9)", "from 0 to 4095"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_names_its_cause(text, words):
    with pytest.raises(CircuitError, match=words):
        parse_circuit(text)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t").lower(),
        CLEAN.replace("\n", "  # déjà vu \u2028 ]\n\n"),
        CLEAN.replace("0.001", " 1e-3 ").replace("*", " * ").replace("T 0", "SQRT_Z[T] 0"),
        CLEAN.replace("{\n", "{").replace("}\n", "} "),
    ],
)
def test_spelling_does_not_change_a_circuit(text):
    assert parse_circuit(text) == parse_circuit(CLEAN)


def test_canonical_text_parses_back_to_the_same_circuit():
    for case in CASES:
        circuit = parse_circuit(case["circuit"])
        assert parse_circuit(format_circuit(circuit)) == circuit, case["name"]


def test_canonical_text_is_fixed_because_stored_points_are_named_by_it():
    circuit = parse_circuit("cnot[a] 0 1\nrepeat 2{mz(1e-3) !0\n}\ncorrelated_error(.5) Z1*x0\nMPP !Z1*X0")
    expected = "CX[a] 0 1\nREPEAT 2 {\n    M(0.001) !0\n}\nE(0.5) X0 Z1\nMPP !X0*Z1\n"
    assert format_circuit(circuit) == expected


def test_contents_and_coordinates_agree_with_stim():
    theirs = stim.Circuit.generated("color_code:memory_xyz", distance=5, rounds=7)
    circuit = parse_circuit(str(theirs))
    ours = contents_of(circuit)
    assert (ours.num_detectors, ours.num_observables, ours.num_measurements) == (
        theirs.num_detectors,
        theirs.num_observables,
        theirs.num_measurements,
    )
    assert detector_coordinates(circuit) == [tuple(c) for c in theirs.get_detector_coordinates().values()]


def test_every_gate_takes_the_targets_that_stim_samples():
    words = ["0", "!0", "1", "!1", "X0", "!Z1", "X0*Y1", "X0*", "rec[-1]", "sweep[0]"]
    forms = ["", *words, *map(" ".join, itertools.product(words, repeat=2))]
    for name, data in stim.gate_data().items():
        count = data.num_parens_arguments_range.start
        opening = f"M 0\nE(0)\n{name}" + f"({','.join('0' * count)})" * bool(count)
        for form in forms:
            try:
                theirs = stim.Circuit(f"{opening} {form}")
                theirs.compile_sampler().sample(1)
            except (ValueError, IndexError):
                continue
            if not (data.is_two_qubit_gate and len(set(form.replace("!", "").split())) == 1):
                ours = contents_of(parse_circuit(f"{opening} {form}"))
                assert ours.num_measurements == theirs.num_measurements, (name, form)


def test_an_inverted_herald_reads_as_in_stim():
    text = "HERALDED_ERASE(0) !0\nHERALDED_PAULI_CHANNEL_1(1, 0, 0, 0) !0"
    assert stim.Circuit(text).compile_sampler().sample(1).tolist() == [[False, True]]
    assert parse_circuit(text) == parse_circuit(text.replace("!", ""))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("II_ERROR[zz] 0 1", "II_ERROR[zz]"),
        ("I[thermal(t1=30)] 0", "I[thermal]"),
        ("CZ[atom_loss=0.01] 0 1", "CZ[atom_loss]"),
    ],
)
def test_another_simulators_noise_gets_one_warning_with_its_name_and_line(line, name):
    (warning,) = dropped_noise_warnings(parse_circuit(f"H 0\nREPEAT 2 {{\n{line}\n}}\n{line}"))
    assert warning.startswith(f"line 3 and 1 more: the tag of {name} ")


@pytest.mark.parametrize("line", ["I_ERROR[loss](0.1) 0", "II_ERROR[zz:0.1] 0 1"])
def test_what_surely_is_another_simulators_noise_is_refused(line):
    with pytest.raises(CircuitError, match=r"line 2: I+_ERROR.* would leave it out"):
        dropped_noise_warnings(parse_circuit(f"H 0\n{line}"))


def test_labels_and_rotations_get_no_warning():
    labelled = (
        "I[R_Z(0.3)] 0\nI[idle] 0\nI_ERROR(0.1) 0\nZ_ERROR[decay](0.1) 0\nM[glossy] 0\nDETECTOR[loss] rec[-1]"
    )
    assert not dropped_noise_warnings(parse_circuit(labelled))


def test_scaling_gives_the_circuit_that_one_would_write():
    scaled = scale_noise(parse_circuit("R_Z(0.001) 0\nM(0.001) 0"), 0.007 / 0.001)
    assert circuit_digest(scaled) == circuit_digest(parse_circuit("R_Z(0.001) 0\nM(0.007) 0"))
    with pytest.raises(CircuitError, match="line 2: scaled by 2000"):
        scale_noise(parse_circuit("H 0\nM(0.001) 0"), 2000)


def test_mangled_text_raises_nothing_but_circuit_errors():
    rng = random.Random(5)
    pieces = [*"(){}[]*!#,.-+e \t\n\0²٣", "rec[-1]", "sweep[0]", "X1", "1e999", "REPEAT 2 {", "[T]", "[R_Z("]
    refused = 0
    for _ in range(4000):
        text = rng.choice(CASES)["circuit"]
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.randint(0, 3) :]
        try:
            circuit = parse_circuit(text)
        except CircuitError as error:
            refused += error.line is not None
        else:
            assert parse_circuit(format_circuit(circuit)) == circuit
    assert 2000 < refused < 4000

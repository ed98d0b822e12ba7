"""What a user can count on beyond the distribution: determinism, settings, readers and refusals."""

import re
from itertools import pairwise

import numpy as np
import pytest
import stim

from oracles.cupy_on_host import cupy_on_host
from oracles.leaky import memory
from oracles.sampling import assert_binomial, engine_for, sample
from qecsweep import CircuitError, InputError, Sampler
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.estimators.stratified.faults import counted_faults
from qecsweep_kernels.sampler.frames.engines import FrameEngine, InjectionEngine
from qecsweep_kernels.shots.counts import Counts

EVERY_RULE = """
LEAKAGE_RULE[spread](0.2)
LEAKAGE_RULE[seepage](0.1)
LEAKAGE_RULE[reset_reloads](0.7)
LEAKAGE_RULE[leakage_herald](0.9)
LEAKAGE_RULE[false_herald](0.01)
"""
BOTH = memory(3, 2, "LOSS(0.01)", "LEAKAGE(0.02)") + "\nHERALD_LOSS_EVENT(0.1) 1 3\nRL 1\nM 1"
CIRCUITS = {
    "frames": "LEAKAGE_RULE[lost_partner](0.1, 0.2, 0)\nLEAKAGE_RULE[leaked_readout](0.9)"
    + EVERY_RULE
    + BOTH,
    "wide layers": memory(7, 1, "LOSS(0.01)"),
    "injection": f"{EVERY_RULE}LEAKAGE_RULE[lost_partner](0.25, 0.25, 0.25)\n{BOTH}\nH 1\nT 1\nMX 1",
}


@pytest.fixture(params=CIRCUITS)
def engine(request):
    return lambda device, **settings: engine_for(
        CIRCUITS[request.param], device, postselect=(1, 2), **settings
    )


def assert_same_shots(one, other):
    assert np.array_equal(one.discarded, other.discarded)
    for name in ("detectors", "observables", "measurements"):
        assert np.array_equal(getattr(one, name)[~one.discarded], getattr(other, name)[~one.discarded])


def test_counts_agree_with_records_however_the_shots_are_cut(engine, device):
    first, cuts = 2**38 - 1000, [0, 0, 1, 63, 64, 1001, 3000]
    counts, rows = engine(device).counts(3000, first), sample(engine(device, measurements=True), 3000, first)
    parts = [engine(device).counts(end - start, first + start) for start, end in pairwise(cuts)]
    assert sum(parts, Counts()) == counts
    assert 0 < counts.discards == rows.discarded.sum() < 3000
    assert 0 < counts.errors == rows.observables[~rows.discarded].sum()
    assert not rows.detectors[~rows.discarded, 1:3].any()


def test_the_gpus_source_gives_the_cpus_shots_on_the_host(engine):
    with cupy_on_host():
        assert_same_shots(*(sample(engine(device, measurements=True), 150, 50) for device in ("cpu", "gpu")))


@pytest.mark.gpu
def test_the_gpu_and_the_cpu_make_the_same_shots(engine):
    assert_same_shots(*(sample(engine(d, measurements=True), 100_000, 2**40 + 5) for d in ("cpu", "gpu")))
    assert engine("gpu").counts(500_000, 3) == engine("cpu").counts(500_000, 3)


@pytest.mark.parametrize(("name", "kind"), [("frames", FrameEngine), ("injection", InjectionEngine)])
def test_the_circuit_decides_the_engine_and_neither_lets_its_faults_be_counted(name, kind):
    engine = engine_for(CIRCUITS[name])
    assert type(engine) is kind
    with pytest.raises(InputError, match=r"Leakage, loss, .* are not independent Pauli faults"):
        counted_faults(engine.program)


def test_heralds_follow_the_circuits_detectors_and_no_setting_counts_them():
    text = "X 0 1\nLOSS(0.25) 1\nM 0 1\nDETECTOR rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    for reference in ("noiseless", [1, 1], [1, 0, 0, 1]):
        sampler = Sampler(text, postselect="all", reference=reference, seed=1)
        shots = sampler.sample(10_000)
        assert sampler.reference.tolist() == [1, 0, 0, 1]
        assert not shots.discarded.any()
        assert_binomial([*shots.detectors.sum(axis=0), shots.observables.sum()], 10_000, [0, 0, 0.25, 0.125])
    assert Sampler(text, leakage={"loss_herald": 0}).sample(1).detectors.shape == (1, 1)


def test_leakage_is_rescaled_but_its_rules_are_not():
    text = "LEAKAGE_RULE[spread](0.1)\nLEAKAGE({0}) 0\nLOSS({0}) 0\nRELAX({0}) 0\nHERALD_LOSS_EVENT({0}) 0"
    assert scale_noise(parse_circuit(text.format(0.001)), 3) == parse_circuit(text.format(0.003))


def test_transitions_in_a_tag_act_at_once():
    text = "LEAKAGE(1) 1\nI[LEAKAGE_TRANSITION_1: (0.2, U-->2) (0.1, 2<->U) (0.3, 2-->U)] 0 1\n"
    shots = Sampler(text + "HERALD_LEAKAGE_EVENT 0 1", measurements=True, seed=1).sample(50_000)
    assert_binomial(shots.measurements.sum(axis=0), 50_000, [0.3, 0.6])


def test_a_decoder_that_cannot_use_the_heralds_says_so():
    with pytest.warns(UserWarning, match="vacuous ignores heralds"):
        Sampler("LOSS(0.1) 0\nM 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]", decoder="vacuous")


def test_a_word_in_a_tag_is_read_only_beside_a_table():
    text = "I_ERROR[loss](1) 0\nI_ERROR[LEAKAGE](1) 1\nHERALD_LOSS_EVENT 0 1\nHERALD_LEAKAGE_EVENT 0 1"
    assert Sampler(text, measurements=True, leakage={}).sample(1).measurements.tolist() == [[1, 0, 0, 1]]
    with pytest.raises(CircuitError, match=r"\[leakage\] table"):
        Sampler(text, measurements=True)


@pytest.mark.parametrize(
    ("text", "rules", "message"),
    [
        ("RX 0; T 0; LOSS(0.1) 0; CX 0 1", {}, "line 4: CX is skipped on a lost qubit.* line 2 T is no CSS"),
        (
            "LOSS(0.1) 0; CX 0 1; CY 0 1; M 1",
            {},
            "line 2: CX is skipped.* line 3 CY mixes X and Z on qubits 0 and 1",
        ),
        ("LEAKAGE(0.1) 0; T 1; M 0", {"leaked_readout": 1}, "line 3: M has a biased result on a leaked"),
        ("LEAKAGE(0.1) 0; MPP Z0*Z1", {}, "line 2: qubit 0 may be leaked here, and MPP"),
        ("LEAKAGE(0.1) 0; CZ 0 1; RL 0; EXP_VAL Z1", {"spread": 0.1}, "line 4: qubit 1 may be leaked"),
        (
            "LOSS(0.1) 0; R 0; CCZ 0 1 2",
            {"reset_reloads": False},
            "line 3: qubit 0 may be lost here, and CCZ",
        ),
        ("OBSERVABLE_INCLUDE(0) Z0; LOSS(0.1) 0", {}, "line 1: a Pauli in OBSERVABLE_INCLUDE"),
        ("LEAKAGE(0.1) 0", {"seepage": 0.1}, "the circuit has none"),
        ("LEAKAGE_RULE[spread](1); LEAKAGE_RULE[spread](0); LOSS(0) 0", {}, "line 2: .* another value"),
    ],
)
def test_what_cannot_be_exact_is_refused_with_its_line(text, rules, message):
    with pytest.raises(CircuitError, match=message):
        Sampler(text.replace("; ", "\n"), leakage=rules)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"sepage": 0.1}, "Did you mean 'seepage'"),
        ({"spread": 2}, "from 0 to 1"),
        ({"spread": None}, "leakage: spread"),
        ({"lost_partner": "depolarise"}, 'Write "depolarize"'),
        ({"lost_partner": [0.5, 0.5, 0.5]}, "sum to at most 1"),
        (0.1, "This is a table"),
    ],
)
def test_a_bad_rule_is_refused(rules, message):
    with pytest.raises(InputError, match=message):
        Sampler("LOSS(0.1) 0", leakage=rules)


def test_rules_for_a_circuit_without_leakage_are_refused():
    with pytest.raises(InputError, match="changes nothing"):
        Sampler("M 0", leakage={"spread": 0.1})


def test_a_code_with_cz_gates_and_a_basis_for_each_qubit_counts_as_css():
    def conjugated(match):
        targets = " ".join(match[1].split()[1::2])
        return f"C_XYZ {targets}\nCY{match[1]}\nC_ZYX {targets}"

    plain = memory(3, 3, "LOSS(0.02)")
    turned = re.sub(r"CX( .*)", conjugated, plain)
    assert stim.Circuit(re.sub("LOSS.*", "", turned)).detector_error_model().num_errors
    rates = [Sampler(text, seed=1).sample(100_000).detectors.mean(axis=0) for text in (plain, turned)]
    assert rates[0] == pytest.approx(rates[1], abs=0.012)

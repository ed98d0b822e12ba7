"""Circuits whose derived model would mislead a decoder, or that Stim would refuse to derive one from."""

import sys
from itertools import product

import numpy as np
import pytest
import sinter
import stim

from decoding.decoders import object_spec
from matching.problems import memory_circuit
from oracles.sampling import assert_binomial
from qecsweep import CircuitError, Decoder, InputError, Sampler
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.spec import decoder_spec

MATCHING = ["matching", "pymatching", "pymatching-correlated"]
READ = "M 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
PARALLEL = "X_ERROR({}) 0\nX_ERROR({}) 1\nM 0 1\nDETECTOR rec[-1] rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]"
# XX is the edge between the two detectors, and IX and XI are their edges to the boundary.
CHAIN = f"""
PAULI_CHANNEL_2(1e-6, 0, 0, 1e-6, 0.3, {", ".join("0" * 10)}) 0 1
X_ERROR(0.01) 2
M 0 1 2
DETECTOR rec[-3] rec[-1]
DETECTOR rec[-2] rec[-1]
OBSERVABLE_INCLUDE(0) rec[-3]
"""
ERASED = "HERALDED_ERASE(0.2) 0\nM 0\nDETECTOR rec[-2]\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"


def errors(circuit, decoder, shots=20_000):
    return Sampler(circuit, decoder=decoder, seed=1, device="cpu").counts(shots).errors


def model_given(circuit, name, options=None):
    spec = decoder_spec(name, options) if isinstance(name, str) else name
    return spec.error_model(parse_circuit(circuit)).dem


@pytest.mark.parametrize("name", MATCHING)
@pytest.mark.parametrize("chances", [(0.001, 0.3), (0.3, 0.001)])
def test_parallel_edges_take_the_likelier_observables(name, chances):
    with pytest.warns(UserWarning, match="distance 2 at D0"):
        assert_binomial(errors(PARALLEL.format(*chances), name), 20_000, 0.001)


@pytest.mark.filterwarnings("ignore:The code has distance 2")
@pytest.mark.parametrize("name", MATCHING)
def test_an_error_that_is_an_edge_is_not_split(name):
    assert_binomial(errors(CHAIN, name), 20_000, 0.01)


def test_a_hypergraph_decoder_gets_whole_errors_and_a_users_gets_tags():
    circuit = str(memory_circuit(3, 0.01)).replace("DEPOLARIZE2", "DEPOLARIZE2[gate]")
    users = str(model_given(circuit, object_spec(sinter.BUILT_IN_DECODERS["vacuous"])))

    assert "^" not in str(model_given(circuit, "bposd"))
    assert "^" in users
    assert "error[gate]" in users


@pytest.mark.parametrize("name", [*MATCHING, "vacuous"])
@pytest.mark.parametrize(
    ("noise", "flipped"), [("X_ERROR(1) 0", 1), ("DEPOLARIZE1(0.9) 0", 0.6), ("DEPOLARIZE2(1) 0 1", 8 / 15)]
)
def test_noise_past_full_mixing_is_decoded(name, noise, flipped):
    assert_binomial(errors(f"{noise}\n{READ}", name, 2000), 2000, flipped * (name == "vacuous"))


@pytest.mark.parametrize("name", MATCHING)
def test_a_certain_error_is_always_assumed(name):
    circuit = "X_ERROR(1) 0\nX_ERROR(0.1) 1 2\nM 0 1 2\nDETECTOR rec[-3] rec[-2]\nDETECTOR rec[-2] rec[-1]\n"
    assert errors(circuit + "OBSERVABLE_INCLUDE(0) rec[-3]", name) == 0


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("bposd", "ldpc"),
        ("bplsd", "ldpc"),
        ("tesseract", "tesseract_decoder"),
        ("fusion_blossom", "fusion_blossom"),
    ],
)
def test_others_decoders_assume_errors_likelier_than_a_half(name, module):
    pytest.importorskip(module)
    model = stim.DetectorErrorModel("error(0.9) D0 L0\nerror(0.9) D0 D1\nerror(1) D1")

    found = Decoder(model, name, device="cpu").decode(np.array([[0, 0], [1, 0], [1, 1]]))

    # All three errors; all but the first; all but the second.
    assert found.predictions[:, 0].tolist() == [True, False, True]


def test_a_high_qubit_index_costs_nothing():
    circuit = "H 1000000\nX_ERROR(0.1) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
    assert_binomial(errors(circuit, "matching"), 20_000, 0.1)


@pytest.mark.parametrize(
    ("circuit", "decoder", "message"),
    [
        (ERASED, "pymatching", "ignores heralds, such as detector 0"),
        (f"I[AMPLITUDE_DAMPING] 0\n{READ}", "none", "AMPLITUDE_DAMPING"),
    ],
)
@pytest.mark.filterwarnings("ignore:The code has distance 2")
def test_what_is_ignored_is_said_once(circuit, decoder, message):
    with pytest.warns(UserWarning, match=message) as caught:
        Sampler(circuit, decoder=decoder)
    assert [found.filename for found in caught if message in str(found.message)] == [__file__]


@pytest.mark.filterwarnings("error")
def test_post_selected_heralds_need_no_warning():
    assert Sampler(ERASED, decoder="pymatching", postselect="all").counts(1000).errors == 0


@pytest.mark.parametrize("p", [1e-8, 1e-12, 1e-16, 1e-30])
@pytest.mark.parametrize("name", ["matching", "relay"])
def test_the_model_is_linear_in_faint_noise(name, p):
    def chances(p):
        circuit = f"PAULI_CHANNEL_1({p}, 0, {2 * p}) 1\n{memory_circuit(3, 0.5)}".replace("(0.5)", f"({p})")
        return np.sort(decoder_spec(name).error_model(parse_circuit(circuit)).merged_errors.probabilities) / p

    np.testing.assert_allclose(chances(p), chances(1e-7), rtol=1e-5)


@pytest.mark.parametrize("name", [*MATCHING, "correlated_matching"])
def test_a_part_with_no_detector_is_left_out(name, device):
    edges = "error(0.1) D0 D1\nerror(0.1) D2 D3\nerror(0.1) D0 L0\nerror(0.1) D3\n"
    model = stim.DetectorErrorModel(edges + "error(0.01) D0 D1 ^ D2 D3 ^ L0")
    found = Decoder(model, name, device=device).decode([[1, 1, 1, 1], [1, 0, 0, 0]])
    assert found.predictions.tolist() == [[False], [True]]


@pytest.mark.parametrize(
    ("circuit", "settings", "message"),
    [
        (f"X_ERROR(0.1) 0\n{READ}H 0\nM 0\nDETECTOR rec[-1]", {}, "line 7: .* detector 1 is random"),
        (
            f"X_ERROR(0.1) 0\n{READ}MX 0\nOBSERVABLE_INCLUDE(1) rec[-1]",
            {},
            "line 6: .* observable 1 is random",
        ),
        (f"X 0\n{READ}", {"reference": "raw"}, "line 3: The reference of detector 0"),
        (f"R 0\nX_ERROR(0.1) 0\n{READ}" + "DETECTOR rec[-1]\n" * 2, {}, "line 2: .* It flips D0 D1 D2"),
    ],
)
@pytest.mark.filterwarnings("ignore:Random even without noise")
def test_a_refusal_names_its_output_and_its_line(circuit, settings, message):
    with pytest.raises(CircuitError, match=message):
        Sampler(circuit, decoder="matching", **settings)


@pytest.mark.parametrize(
    ("name", "module"), [("bposd", "ldpc"), ("bplsd", "ldpc"), ("tesseract", "tesseract_decoder")]
)
def test_a_hypergraph_decoder_finds_the_likelier_explanation(name, module):
    pytest.importorskip(module)
    # Each syndrome has two explanations: with the hyperedge, or without.
    singles = "".join(f"error(0.1) D{index}\n" for index in range(3))
    model = stim.DetectorErrorModel(singles + "error(0.4) D0 D1 D2 L0")
    events = np.array(list(product([0, 1], repeat=3)))

    found = Decoder(model, name, device="cpu").decode(events)

    assert (found.predictions[:, 0] == (events.sum(axis=1) >= 2)).all()
    assert not found.unsolved.any()


def test_a_missing_package_names_a_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ldpc", None)
    with pytest.raises(InputError, match=r"pip install ldpc$"):
        Sampler(f"X_ERROR(0.1) 0\n{READ}", decoder="bposd")


def test_an_object_that_does_not_pickle_after_use_can_be_used_twice():
    decoder = pytest.importorskip("ldpc.sinter_decoders").SinterBpOsdDecoder(max_iter=5)
    identity, circuit = object_spec(decoder).identity(), memory_circuit(3, 0.01, "repetition_code:memory")

    first, second = (errors(circuit, decoder, 1000) for _ in range(2))

    assert first == second < errors(circuit, "none", 1000)
    assert object_spec(decoder).identity() == identity

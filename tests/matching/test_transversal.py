"""Random logical Clifford circuits on unrotated surface codes, with one round between transversal gates."""

from itertools import combinations, product

import numpy as np
import pytest
import stim

from decoding.registry import every_decoder
from matching.problems import faults_of
from oracles.leaky import memory
from qecsweep import Decoder, InputError, Sampler
from qecsweep.codes.generators import GENERATORS
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders import spec
from qecsweep_kernels.decoders.matching.gates import with_gates_whole


def clifford_circuit(d, patches, depth, p, seed):
    side, random = 2 * d - 1, np.random.default_rng(seed)
    sites = [(x, y) for x, y in product(range(side), repeat=2) if (x + y) % 2 == 0]
    index = {place: number for number, place in enumerate(product(range(patches), sites))}

    def pauli(letter, patch, places):
        string = stim.PauliString(len(index))
        for place in set(places).intersection(sites):
            string[index[patch, place]] = letter
        return string

    checks = [
        pauli("XZ"[x % 2], patch, [(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)])
        for patch, x, y in product(range(patches), range(side), range(side))
        if (x + y) % 2
    ]

    def layer():
        gates, (a, b, *rest) = stim.Circuit(), random.permutation(patches)
        gates.append("CX", [index[patch, site] for site in sites for patch in (a, b)])
        for patch in rest:
            mirrored = [index[patch, site] for x, y in sites if x < y for site in ((x, y), (y, x))]
            if random.random() < 0.5:
                gates.append("H", [index[patch, site] for site in sites])
                gates.append("SWAP", mirrored)
            else:  # S, by folding
                gates.append("CZ", mirrored)
                for x in range(side):
                    gates.append("S_DAG" if x % 2 else "S", [index[patch, (x, x)]])
        return gates

    def factors(string):
        """The checks whose product it is, of which there are one or two."""
        near = [
            i for i, check in enumerate(checks) if set(check.pauli_indices()) <= set(string.pauli_indices())
        ]
        sets = (*combinations(near, 1), *combinations(near, 2))
        return next(s for s in sets if not (string * checks[s[0]] * (checks[s[1]] if s[1:] else 1)).weight)

    def measure(strings, noise=0):
        circuit.append("MPP", [t for s in strings for t in stim.target_combined_paulis(s)], noise)

    def observe():
        for number, string in enumerate(logicals):
            measure([string])
            circuit.append("OBSERVABLE_INCLUDE", stim.target_rec(-1), number)

    logicals = [pauli("Z", patch, [(0, y) for y in range(side)]) for patch in range(patches)]
    circuit, count = stim.Circuit(), len(checks)
    observe()
    measure(checks)
    for step in range(depth):
        circuit += (gates := layer())
        circuit.append("DEPOLARIZE2", gates[0].targets_copy()[: 2 * len(sites)], p)
        circuit.append("DEPOLARIZE1", range(len(index)), p)
        measure(checks, p * (step < depth - 1))
        for number, check in enumerate(checks):
            earlier = [other - 2 * count for other in factors(check.before(gates))]
            circuit.append("DETECTOR", map(stim.target_rec, [number - count, *earlier]))
        logicals = [string.after(gates) for string in logicals]
    observe()
    return circuit


@pytest.mark.parametrize(("d", "seed"), [(3, 0), (3, 1), (3, 2), (5, 3)])
def test_fewer_faults_than_half_the_distance_are_corrected(d, seed, device):
    circuit = clifford_circuit(d, 3, 4, 1e-6, seed)
    detectors, observables = faults_of(circuit)
    if d == 5:  # pairs in which a detector cancels are the hard ones
        pairs = np.random.default_rng(0).integers(len(detectors), size=(100_000, 2))
        pairs = pairs[(detectors[pairs[:, 0]] & detectors[pairs[:, 1]]).any(axis=1)]
        detectors, observables = (
            np.logical_xor.reduce(rows[pairs], axis=1) for rows in (detectors, observables)
        )

    for name in "matching", "correlated_matching", "pymatching":
        found = Decoder(circuit.detector_error_model() if d == 3 else circuit, name, device=device).decode(
            detectors
        )
        assert (found.predictions == observables).all(), name


@pytest.mark.parametrize("peer", [p for p in every_decoder() if p.values == ("tesseract",)])
def test_errors_are_near_tesseracts(peer, device):
    circuit = clifford_circuit(3, 3, 4, 0.012, seed=4)
    whole = circuit.detector_error_model()  # at d = 3, Stim would split each error of a gate at the boundary

    def errors(decoder):
        return (
            Sampler(circuit, decoder=decoder, decoder_model=whole, seed=1, device=device).counts(1500).errors
        )

    least = errors({"name": peer, "num_det_orders": 2, "det_beam": 8})
    assert least > 30
    assert errors("best") < 1.1 * least
    assert errors("correlated_matching") < 2.2 * least
    assert errors("matching") < 2.5 * least


@pytest.mark.parametrize("name", ["matching", "correlated_matching"])
def test_a_gate_that_stim_can_split_is_matched_as_if_it_could_not(name, device):
    circuit = clifford_circuit(3, 3, 4, 0.003, seed=0)
    events, flips = circuit.compile_detector_sampler(seed=1).sample(20_000, separate_observables=True)

    def errors(source):
        found = Decoder(source, name, gaps=True, device=device).decode(events)
        return (found.predictions != flips).any(axis=1).sum()

    assert errors(circuit) == errors(circuit.detector_error_model())
    assert errors(circuit) < 0.85 * errors(circuit.detector_error_model(decompose_errors=True))


def gates_in_a_loop(passes, is_closed=True):
    """Two repetition codes of distance 3. A transversal CX joins them before each round."""
    body = "; ".join(
        [
            "X_ERROR(0.002) 0 1 2 3 4 5; CX 0 3 1 4 2 5; DEPOLARIZE2(0.002) 0 3 1 4 2 5",
            "MPP(0.002) Z0*Z1 Z1*Z2 Z3*Z4 Z4*Z5",
            "DETECTOR rec[-4] rec[-8]; DETECTOR rec[-3] rec[-7]",
            "DETECTOR rec[-2] rec[-6] rec[-8]; DETECTOR rec[-1] rec[-5] rec[-7]",
        ]
    )
    checks = "".join(f"; DETECTOR rec[-{back}] rec[-{back + 4}]" for back in (4, 3, 2, 1))
    end = f"MPP Z0*Z1 Z1*Z2 Z3*Z4 Z4*Z5{checks}; " * is_closed
    end += "M 0 3; OBSERVABLE_INCLUDE(0) rec[-2]; OBSERVABLE_INCLUDE(1) rec[-1]"
    return f"MPAD 0 0 0 0; REPEAT {passes} {{; {body}; {body}; }}; {end}".replace(";", "\n")


@pytest.mark.filterwarnings("ignore:.*distance 2")
@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "ambiguous at its end"])
def test_a_gate_is_found_in_a_long_loop(is_closed, monkeypatch):
    monkeypatch.setattr(spec, "_LONG_DETECTORS", 100)
    circuit = stim.Circuit(gates_in_a_loop(100, is_closed))
    events, flips = circuit.compile_detector_sampler(seed=1).sample(3000, separate_observables=True)

    def errors(name):
        return (Decoder(circuit, name, device="cpu").decode(events).predictions != flips).any(axis=1).sum()

    assert errors("matching") < errors("pymatching") / 4


@pytest.mark.parametrize(
    ("passes", "decoder"),
    [
        (10**7, "matching"),
        (20, {"name": "windows", "stage": "correlated_matching", "window": 8, "commit": 4}),
    ],
    ids=["stream", "windows"],
)
def test_windows_refuse_a_gate_that_stim_can_split(passes, decoder):
    with pytest.raises(InputError, match="cannot match through transversal gates"):
        Sampler(gates_in_a_loop(passes), decoder=decoder, device="cpu")


def test_a_memory_of_distance_two_has_no_gate():
    model = spec.decoder_spec("matching").error_model(parse_circuit(memory(2, 6)))
    assert with_gates_whole(model) is model


def test_a_colour_code_is_still_refused():
    circuit = GENERATORS["color_code:superdense_memory_z"](d=5, rounds=3).replace("{p}", "0.001")
    with pytest.raises(InputError, match="at most two detectors"):
        Decoder(circuit, "matching")

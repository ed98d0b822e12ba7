"""The decoder's model of a leaky circuit."""

import re
from collections import defaultdict

import numpy as np
import pytest
import stim

from oracles.leaky import memory
from oracles.sampling import assert_binomial
from qecsweep import Decoder, Sampler
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.model import ErrorModel

UNHERALDED = "LEAKAGE_RULE[loss_herald](0)\n"


def by_herald(text):
    """Each herald's probability, and that of each of its edges given it. An edge is a mask of outputs."""
    model = ErrorModel(parse_circuit(text), "edges")
    fires, edges = defaultdict(float), defaultdict(lambda: defaultdict(float))
    for error in (line for line in model.dem if line.type == "error"):
        (first, *_), *parts = error.target_groups()
        if first.is_relative_detector_id() and model.is_herald[first.val]:
            fires[first.val] += error.args_copy()[0]
            for part in parts:
                mask = sum(1 << t.val + model.num_detectors * t.is_logical_observable_id() for t in part)
                edges[first.val][mask] += error.args_copy()[0]
    return fires, {herald: {mask: p / fires[herald] for mask, p in edges[herald].items()} for herald in fires}


def remainder(vector, spanning):
    basis = []
    for member in [*spanning, vector]:
        for other in basis:
            member = min(member, member ^ other)
        basis.append(member)
    return basis[-1]


def with_heralds_before_readouts(text):
    """As deltakit-stim's circuits have them."""
    circuit, moved, count = stim.Circuit(re.sub("LEAKAGE", "I_ERROR", text)).flattened(), [], 0
    lines = []
    for line in circuit:
        qubits = " ".join(str(target.value) for target in line.targets_copy())
        if line.name in ("M", "MR"):
            size = len(line.targets_copy())
            lines += [f"HERALD_LEAKAGE_EVENT {qubits}", *(f"DETECTOR rec[-{i + 1}]" for i in range(size))]
            moved += range(count + size, count := count + 2 * size)
        lines.append(re.sub(r"rec\[(-\d+)\]", lambda r: f"rec[{moved[int(r[1])] - count}]", str(line)))  # noqa: B023
    return "\n".join(lines).replace("I_ERROR", "LEAKAGE")


@pytest.mark.parametrize(
    "text",
    [
        memory(3, 4, "LOSS(0.005)", p=0),
        "LEAKAGE_RULE[reset_reloads](0)\n" + memory(3, 4, "LOSS(0.005)", p=0),
        "LEAKAGE_RULE[leakage_herald](1)\nLEAKAGE_RULE[spread](0.1)\n" + memory(3, 3, "LEAKAGE(0.005)", p=0),
        with_heralds_before_readouts(memory(3, 3, "LEAKAGE(0.005)", p=0)),
    ],
    ids=["loss", "no reloading", "leakage", "heralds in the circuit"],
)
def test_the_edges_of_the_heralds_that_fire_explain_every_shot(text):
    fires, edges = by_herald(text)
    shots = Sampler(text, seed=1).sample(3000)
    rates = shots.detectors[:, list(fires)].sum(axis=0)
    if "spread" not in text:  # which makes the qubits depend on each other
        assert_binomial(rates, 3000, list(fires.values()))
    assert rates.sum() > 1000
    for row in np.hstack([shots.detectors, shots.observables])[:600]:
        fired = np.flatnonzero(row).tolist()
        flipped = sum(1 << index for index in fired if index not in fires)
        assert remainder(flipped, [mask for index in fired for mask in edges.get(index, ())]) == 0


@pytest.mark.parametrize("form", ["edges", "whole"])
@pytest.mark.parametrize("rule", ["", "LEAKAGE_RULE[reset_reloads](0.5)\n"], ids=["reloading", "half"])
def test_the_faults_of_unheralded_loss_explain_every_shot(form, rule):
    text = rule + UNHERALDED + memory(3, 4, "LOSS(0.01)", p=0)
    text = re.sub(r"LOSS\(0.01\).*", "LOSS(0.05) 10 11", text)  # so few that their faults span little
    errors, shots = ErrorModel(parse_circuit(text), form).merged_errors, Sampler(text, seed=1).sample(200)
    faults, rows = (
        [int("".join(map(str, row.astype(int))), 2) for row in np.hstack(columns)]
        for columns in (
            (errors.detectors.toarray(), errors.observables.toarray()),
            (shots.detectors, shots.observables),
        )
    )
    assert len(set(rows)) > 100
    assert not any(remainder(row, faults) for row in rows)
    assert any(remainder(1 << bit, faults) for bit in range(1, shots.detectors.shape[1]))


def test_a_lost_qubit_flips_once_and_then_blinks():
    # Qubit 1 checks qubit 0 in each round. The other gate changes the axis, so each result is a new coin.
    look = "R 1\nCX 0 1\nM 1\nDETECTOR rec[-1] rec[-2]\nRX 2\nCX 2 0\nCX 2 0\n"
    text = f"{UNHERALDED}M 1\nLOSS(0.01) 0\nREPEAT 3 {{\n{look}}}\nM 0\nDETECTOR rec[-1] rec[-2]"
    errors = ErrorModel(parse_circuit(text), "whole").merged_errors
    flipped = sorted(np.flatnonzero(row).tolist() for row in errors.detectors.toarray())
    assert flipped == [[0], [0, 1], [1, 2], [2, 3]]
    assert errors.probabilities == pytest.approx([0.005] * 4)


@pytest.mark.filterwarnings("ignore:.*ignores heralds")
@pytest.mark.parametrize(
    ("decoder", "rules", "distance", "channel", "shots"),
    [
        *(
            (decoder, *case)
            for decoder in ("matching", "correlated_matching")
            for case in [
                (UNHERALDED, 3, "LOSS(0.02)", 10_000),
                (UNHERALDED, 5, "LOSS(0.002)", 100_000),
                (UNHERALDED, 7, "LOSS(0.006)", 3000),
                ("", 5, "LEAKAGE(0.002)", 20_000),
                ("LEAKAGE_RULE[loss_herald](0.2)\n", 5, "LOSS(0.008)", 3000),
                ("LEAKAGE_RULE[leakage_herald](1)\n", 3, "LEAKAGE(0.005)", 3000),
            ]
        ),
        ("pymatching", "", 5, "LOSS(0.008)", 5000),
        ("pymatching-correlated", "", 5, "LOSS(0.008)", 5000),
        ("relay", UNHERALDED, 3, "LOSS(0.03)", 1500),
        ("relay", "", 3, "LOSS(0.02)", 300),
    ],
)
def test_the_model_is_never_worse_than_one_that_leaves_the_absences_out(
    decoder, rules, distance, channel, shots
):
    text = rules + memory(distance, distance, channel)
    sampled = Sampler(text, seed=1, device="cpu").sample(shots)

    def wrong(model):
        compiled = Decoder(model, decoder, device="cpu")
        found = compiled.decode(sampled.detectors[:, : compiled.num_detectors])
        return (found.predictions != sampled.observables)[:, 0] | found.unsolved

    ours, without = wrong(text), wrong(memory(distance, distance))
    sigmas = (ours.sum() - without.sum()) / np.sqrt((ours ^ without).sum())
    assert sigmas < (1 if decoder == "relay" else -2)  # relay is too slow here to show its small gain


@pytest.mark.parametrize("decoder", ["pymatching", "pymatching-correlated"])
def test_a_decoder_that_cannot_use_the_heralds_says_so(decoder):
    with pytest.warns(UserWarning, match=f"{decoder} ignores heralds"):
        Decoder(memory(3, 3, "LOSS(0.01)"), decoder, device="cpu")


def test_an_edge_is_as_likely_as_the_loss_is_to_have_come_before_it():
    look = "R 1\nLOSS(0.001) 0\nCX 0 1\nM 1\nDETECTOR rec[-1] rec[-2]\n"
    fires, edges = by_herald(f"M 1\nREPEAT 4 {{\n{look}}}\nM 0\nDETECTOR rec[-1] rec[-2]")
    ((herald, chance),) = fires.items()
    assert (herald, chance) == (5 + 5, pytest.approx(1 - 0.999**4))
    assert edges[herald] == pytest.approx({1: 1 / 8, 2: 1 / 8, 4: 1 / 8, 8: 1 / 8, 16: 1 / 2}, rel=0.01)


@pytest.mark.parametrize("form", ["edges", "whole"])
def test_unheralded_leakage_is_in_the_model_at_its_average_strength(form):
    text = "LEAKAGE(0.1) 0\nCX 1 0\nRELAX(0.4) 0\nLEAKAGE(0.2) 2\nM 1 2\nDETECTOR rec[-2]\nDETECTOR rec[-1]"
    model = ErrorModel(parse_circuit(text), form)
    assert not model.is_herald.any()
    assert sorted(model.table.probabilities) == pytest.approx([0.05, 0.1])

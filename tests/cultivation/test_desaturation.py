import json
import lzma
from collections import defaultdict

import numpy as np
import pytest
import stim
from scipy.stats import chi2_contingency

from qecsweep import Decoder, InputError, Sampler
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.desaturation import desaturated
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.spec import decoder_spec

RED_X, GREEN_X, BLUE_X, RED_Z, GREEN_Z, BLUE_Z, X, Z = range(8)


def model_of(marks, errors):
    return "".join(f"detector(0, 0, 0, 0, {mark}) D{i}\n" for i, mark in enumerate(marks)) + errors


def edges(model):
    """The chance of each set of detectors and observables."""
    chances = defaultdict(float)
    for error in (line for line in stim.DetectorErrorModel(model) if line.type == "error"):
        for part in error.target_groups():
            key = " ".join(sorted(map(str, part)))
            chances[key] += error.args_copy()[0] * (1 - 2 * chances[key])
    return dict(chances)


@pytest.mark.parametrize(
    ("marks", "errors", "graph", "postselected"),
    [
        pytest.param(
            [RED_X, GREEN_X, BLUE_X],
            "error(0.1) D0 D1 D2\nerror(0.2) D1 D2",
            {"D2 D3": 0.1, "D1 D4": 0.1, "D0 D5": 0.1, "D1 D2": 0.2, "D5": 0.2},
            (0,),
            id="a triple and a lone pair",
        ),
        pytest.param(
            [X, X, Z],
            "error(0.1) D0 D1\nerror(0.1) D2 L0\nerror(0.2) D0 D1 D2 L0\n"
            "error(0.3) D0 D2\nerror(0.4) D0 D1 D2",
            {"D0 D1": 0.26, "D2 L0": 0.26},
            (),
            id="both bases split only into known parts whose observables add up",
        ),
        pytest.param(
            [X, X, X, GREEN_Z, -9],
            "error(0.1) D0\nerror(0.2) D0 D1\nerror(0.25) D1 D2 L0\nerror(0.1) D4\nerror(0.1) D3",
            {"D0": 0.1, "D0 D1": 0.2, "D3": 0.1, "D1": 1 / (1 + 9 * 4), "D2 L0": 1 / (1 + 9 * 4 * 3)},
            (1, 2, 3, 4),
            id="hidden detectors keep their shortest way out",
        ),
    ],
)
def test_the_graph_follows_the_rules(marks, errors, graph, postselected):
    found = desaturated(ErrorModel(model_of(marks, errors), "whole"))
    assert edges(found.graph.source) == pytest.approx(graph)
    assert found.postselected == postselected


def test_two_triples_that_share_a_pair_are_matched_through_its_node(device):
    # D0 and D3 fire together, which no one error explains. The virtual nodes reach into a second word.
    errors = "error(0.1) D0 D1 D2\nerror(0.1) D1 D2 D3\nerror(0.01) D0 L0\nerror(0.01) D3"
    model = stim.DetectorErrorModel(model_of([BLUE_X, RED_X, GREEN_X, BLUE_X] + [Z] * 59, errors))
    fired = np.zeros((3, 63), bool)
    fired[0, [0, 3]] = fired[1, 0] = fired[2, 1] = True
    found = Decoder(model, "desaturation", gaps=True, device=device).decode(fired)
    assert found.discarded.tolist() == [False, False, True]
    assert found.predictions[:2, 0].tolist() == [False, True]
    assert found.gaps[:2].tolist() == np.rint(10 * np.log10([99**2 / 9**2, 9**2])).tolist()
    shots = Sampler(model, decoder="desaturation", seed=1, device=device).sample(1000)
    assert shots.discarded.any()
    assert not shots.detectors[~shots.discarded, 1].any()


@pytest.mark.parametrize(
    ("marks", "message"), [([8], "detector 0 is 8"), ([-9], "No detector has its basis")]
)
def test_a_model_without_colours_is_refused(marks, message):
    with pytest.raises(InputError, match=message):
        Decoder(stim.DetectorErrorModel(model_of(marks, "error(0.1) D0 L0")), "desaturation")


@pytest.mark.parametrize("decoder", ["matching", "relay", "vacuous"])
def test_nodes_past_the_circuits_detectors_never_fire(decoder, device):
    circuit = "M(0.2) 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    model = stim.DetectorErrorModel("error(0.2) D0 D70\nerror(0.2) D70 L0\nerror(0.001) D0")
    with pytest.warns(UserWarning, match="last 70 are taken as virtual"):
        sampler = Sampler(circuit, decoder=decoder, decoder_model=model, seed=1, device=device)
    shots = sampler.sample(100)
    assert shots.detectors.any()
    assert (shots.predictions == shots.detectors & (decoder != "vacuous")).all()


def published(folder, name):
    return lzma.decompress((folder / "end_to_end" / f"e2e_{name}.xz").read_bytes()).decode()


@pytest.mark.parametrize("distance", ["d3", "d5"])
def test_the_graph_is_the_published_one(circuits_dir, distance):
    model = stim.Circuit(published(circuits_dir, f"{distance}_s.stim")).detector_error_model()
    found = desaturated(ErrorModel(str(model), "whole"))
    listed = json.loads((circuits_dir / "end_to_end" / "postselect.json").read_text())[distance]
    assert list(found.postselected) == listed["postselect"]
    assert found.graph.num_detectors == listed["detectors"] + listed["virtual_nodes"]
    theirs = edges(published(circuits_dir, f"{distance}_desaturated.dem"))
    assert edges(found.graph.source) == pytest.approx(theirs, rel=1e-9)


def test_real_t_gates_give_the_published_graph_and_counts(circuits_dir, device):
    text = published(circuits_dir, "d3_t.stim").replace("EXP_VAL X215*Z", "EXP_VAL(0) X215*Z")
    graph = desaturated(decoder_spec("desaturation").error_model(parse_circuit(text))).graph
    ours = {key.replace(" L2", ""): chance for key, chance in edges(graph.source).items()}
    assert ours == pytest.approx(edges(published(circuits_dir, "d3_desaturated.dem")), rel=1e-9)

    with pytest.warns(UserWarning, match=r"EXP_VAL 0 \(.* not scored"):
        sampler = Sampler(text, decoder="desaturation", score="exp_val", seed=1, device=device)
    counts = sampler.counts(10**7 if device == "gpu" else 50_000)
    rows = json.loads((circuits_dir / "end_to_end" / "clifft_gap_counts.json").read_text())
    (theirs,) = (row for row in rows if (row["circuit"], row["dcolor"], row["noise"]) == ("t_gate", 3, 0.001))
    tallies = (
        [counts.shots, counts.discards, counts.errors],
        [theirs[key] for key in ("shots", "discards", "errors")],
    )
    table = [[shots - discards - errors, discards, errors] for shots, discards, errors in tallies]
    assert chi2_contingency(np.array(table, float)).pvalue > 1e-6, counts

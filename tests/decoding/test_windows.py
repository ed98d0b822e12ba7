import numpy as np
import pytest
import stim

from matching.problems import memory_circuit
from qecsweep import Decoder, InputError, Sampler
from qecsweep.codes.generators import GENERATORS
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.decoders.belief import stages
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.windows import Timeline

SURFACE = memory_circuit(3, 0.006, rounds=20)
LOSSY = str(SURFACE).replace("DEPOLARIZE1", "LOSS")
COLOUR = GENERATORS["color_code:superdense_memory_z"](d=3, rounds=24).replace("{p}", "0.002")


def windows(stage, window, commit):
    return {"name": "windows", "stage": stage, "window": window, "commit": commit}


def wrong(circuit, decoder, shots, device):
    found = Sampler(circuit, decoder=decoder, seed=1, device=device).sample(shots)
    assert not found.unsolved.any()
    return (found.predictions != found.observables).any(axis=1)


def test_layers_are_rounds_without_any_coordinates():
    model = stim.Circuit(COLOUR).detector_error_model(flatten_loops=True)
    bare = "\n".join(line for line in str(model).splitlines() if line.startswith("error"))

    timeline = Timeline(ErrorModel(bare, "whole"))

    assert (timeline.num_layers, timeline.distance) == (25, 3)
    found, times = list(timeline.windows(4, 2)), model.get_detector_coordinates()
    assert [max(times[index][2] for index in each.detectors) for each in found[:4]] == [3, 5, 7, 9]
    assert len({id(each.model) for each in found}) <= 5 < len(found)


@pytest.mark.parametrize("name", ["matching", "best", "relay", "belief_propagation"])
@pytest.mark.parametrize(("window", "commit"), [(3, 1), (5, 3)])
def test_every_fault_is_corrected_wherever_the_windows_part(name, window, commit, device):
    circuit = memory_circuit(3, 0.001, rounds=8)
    model = circuit.detector_error_model(flatten_loops=True)
    each = np.eye(model.num_errors, dtype=bool)
    detectors, observables, _ = model.compile_sampler().sample(len(each), recorded_errors_to_replay=each)

    found = Decoder(circuit, windows(name, window, commit), device=device).decode(detectors)

    assert (found.predictions == observables).all()


@pytest.mark.parametrize(
    ("circuit", "name"),
    [(SURFACE, "matching"), (SURFACE, "correlated_matching"), (LOSSY, "matching"), (SURFACE, "pymatching")],
    ids=["plain", "correlated", "heralds", "pymatching"],
)
def test_windows_that_overlap_by_the_distance_err_as_the_whole_graph_does(circuit, name, device):
    whole, long, short = (
        wrong(circuit, d, 4000, device) for d in (name, windows(name, 8, 4), windows(name, 2, 1))
    )

    assert long.sum() == pytest.approx(whole.sum(), rel=0.04)
    assert short.sum() > 1.03 * long.sum()


@pytest.mark.filterwarnings("ignore:.*ignores heralds")
@pytest.mark.parametrize("name", ["pymatching", "pymatching-correlated"])
def test_one_window_gives_a_decoder_that_ignores_loss_its_own_model(name):
    whole, windowed = (wrong(LOSSY, decoder, 2000, "cpu") for decoder in (name, windows(name, 99, 1)))

    assert whole.sum() > 100
    assert (whole != windowed).sum() <= 2  # by ties


def test_relay_takes_windows_by_itself_where_the_graph_is_too_large(monkeypatch, device):
    monkeypatch.setattr(stages, "MOST_WHOLE_EDGES", 500)
    monkeypatch.setattr(stages, "_WINDOW_EDGES", 500)
    whole, cut = (
        Sampler(COLOUR, decoder={"name": "relay", "windows": on}, seed=1, device=device).counts(600)
        for on in (False, True)
    )

    assert [count for key, count in cut.custom_counts.items() if "windows" in key] == [600]
    assert not [key for key in whole.custom_counts if "windows" in key]
    assert whole.errors > 30
    assert abs(cut.errors - whole.errors) < 2 * whole.errors**0.5


def test_window_and_commit_go_on_the_grid():
    config = {"generator": "repetition_code:memory", "stop": {"max_shots": 1}}
    grid = {"d": 3, "rounds": 12, "p": 0.1, "w": [4, 6]}
    points = read_sweep(config | {"grid": grid, "decoder": windows("matching", "{w}", "{w // 2}")})
    assert len({point.point_id for point in points}) == 2


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        (windows("matching", 4, 4), "less than window"),
        (windows("matching", 4, 2) | {"gaps": True}, "Gaps need"),
    ],
)
def test_bad_windows_are_refused(decoder, message):
    with pytest.raises(InputError, match=message):
        Sampler(SURFACE, decoder=decoder)

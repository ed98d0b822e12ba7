import pytest
import stim

from qecsweep.noise.coverage import without_noise
from qecsweep.noise.layers import LAYERS
from qecsweep_kernels.circuit.parser import parse_circuit

D, ROUNDS = 3, 5
CHECKS = D * D - 1
TOTALS = {
    "1q": CHECKS * ROUNDS,
    "2q": 4 * D * (D - 1) * ROUNDS,
    "measure": CHECKS * ROUNDS + D * D,
    "reset": CHECKS * (ROUNDS + 1) + D * D,
}


def surface(**noise):
    return stim.Circuit.generated("surface_code:rotated_memory_z", distance=D, rounds=ROUNDS, **noise)


@pytest.mark.parametrize(
    ("option", "noisy"),
    [
        ("after_clifford_depolarization", {"1q", "2q"}),
        ("after_reset_flip_probability", {"reset"}),
        ("before_measure_flip_probability", {"measure"}),
        ("before_round_data_depolarization", set()),
    ],
)
def test_each_of_stims_options_covers_its_own_operations(option, noisy):
    circuit = surface(**{option: 0.01})
    counts = without_noise(parse_circuit(str(circuit)))

    assert counts == without_noise(parse_circuit(str(circuit.flattened())))
    assert {place: counts[place] for place in TOTALS} == {
        place: (0 if place in noisy else total, total) for place, total in TOTALS.items()
    }
    quiet, idle = counts["idle"]
    assert idle - quiet == (0 if noisy else D * D * ROUNDS)


@pytest.mark.parametrize("model", ["uniform", "si1000", "coherent"])
def test_a_named_model_covers_everything(model):
    counts = without_noise(LAYERS[model].apply(parse_circuit(str(surface())), {"p": 0.01}))
    assert [quiet for quiet, _ in counts.values()] == [0] * 6
    assert counts["idle"][1] > 0


@pytest.mark.parametrize(
    ("text", "place", "expected"),
    [
        ("M 0 1; DEPOLARIZE1(.1) 0 1; READOUT_NOISE(.1) rec[-1]", "measure", (1, 2)),
        ("MPP(.1) X0*X1; TICK; MPP(0) Z0*Z1; MPAD(.1) 0", "measure", (1, 2)),
        ("X_ERROR(.1) 0; H 0; H 0; TICK; CX sweep[0] 0", "1q", (1, 2)),
        ("CCZ 0 1 2; LOSS(.1) 1; CCZ 0 1 2; RELAX(.1) 1", "3q", (1, 2)),
    ],
)
def test_only_noise_that_belongs_to_an_operation_covers_it(text, place, expected):
    assert without_noise(parse_circuit(text.replace(";", "\n")))[place] == expected

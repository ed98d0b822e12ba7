import math

import pytest
import stim
from scipy.stats import binomtest

import qecsweep
from qecsweep.codes.generators import GENERATORS, STIM_TASKS
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.circuit.text import format_circuit

OPTIONS = (
    "after_clifford_depolarization",
    "after_reset_flip_probability",
    "before_measure_flip_probability",
    "before_round_data_depolarization",
)


def generated(generator, **grid):
    return format_circuit(
        read_sweep({"generator": generator, "grid": grid, "stop": {"max_shots": 1}})[0].task.circuit
    )


@pytest.mark.parametrize("task", STIM_TASKS)
def test_stims_generators_get_p_in_all_four_options_at_full_precision(task):
    p = 0.00123456789012
    expected = stim.Circuit.generated(task, distance=3, rounds=3, **dict.fromkeys(OPTIONS, p))
    assert stim.Circuit(generated(task, d=3.0, p=p)) == expected


def test_the_twirled_surface_code_is_the_coherent_one_with_z_errors():
    grid = {"d": 3, "rounds": 2, "p": 0.001, "theta": 0.02}
    coherent, twirled = (
        generated("surface_code:coherent_memory_x", twirl=twirl, **grid) for twirl in (False, True)
    )
    assert "DEPOLARIZE" not in coherent
    assert (
        coherent.replace("R_Z[noise](0.02)", f"Z_ERROR({math.sin(math.pi * 0.02 / 2) ** 2})")
        == twirled
        != coherent
    )


@pytest.mark.parametrize(("p", "shots"), [(0, 10**4), (0.05, 10**6), (0.01, 2 * 10**7)])
def test_distillation_follows_bravyi_and_kitaevs_formula(p, shots):
    q = 1 - 2 * p
    kept_rate = (1 + 15 * q**8) / 16
    error_rate = (1 - 15 * q**7 + 15 * q**8 - q**15) / (32 * kept_rate)
    assert error_rate == pytest.approx(35 * p**3, rel=4 * p)

    counts = qecsweep.Sampler(generated("distillation:15_to_1", p=p), postselect="all", seed=1).counts(shots)

    kept = counts.shots - counts.discards
    assert binomtest(kept, shots, kept_rate).pvalue > 1e-6
    assert binomtest(counts.errors, kept, error_rate).pvalue > 1e-6


@pytest.mark.parametrize(("size", "message"), [((224, 1), "d: .*223"), ((5, 10**12), "rounds: ")])
def test_a_code_past_the_limits_is_refused_by_its_parameter(size, message):
    with pytest.raises(qecsweep.InputError, match=message):
        GENERATORS["surface_code:rotated_memory_z"](*size)

"""Errors of a few rare faults, which stronger noise hides among those of many common ones."""

from itertools import combinations

import numpy as np
import pymatching
import pytest
import stim

from matching.problems import memory_circuit
from qecsweep.statistics.populations import Spread
from qecsweep_kernels.estimators.splitting.ladder import Splitter
from splitting.models import Majority, mover_for, repetition_rate, repetition_text, rotated_text, side_by_side


def errors_of(model):
    """Their chances, and for each a row of its detectors and then its observable."""
    errors = [error for error in model.flattened() if error.type == "error"]
    flips = np.zeros((len(errors), model.num_detectors + 1), np.uint8)
    for row, error in zip(flips, errors, strict=True):
        row[[-1 if target.is_logical_observable_id() else target.val for target in error.targets_copy()]] = 1
    return np.array([error.args_copy()[0] for error in errors]), flips


def assert_gives(mover, exact, moves=128):
    spread = Spread.of(list(Splitter(mover).populations(moves, 1, range(16), 256)))

    assert spread.relative_error < 0.09
    assert spread.mean == pytest.approx(exact, rel=4 * spread.relative_error, abs=0)
    assert spread.unmoved < 0.5
    assert spread.unseen < 0.01 * exact


@pytest.mark.parametrize(
    "codes",
    [
        [(13, 0.01), (3, 1e-5)],
        [(15, 0.001), (3, 1e-7)],
        [(13, 0.01), (3, 2e-6)],
        [(13, 0.01), (3, 1e-6), (7, 5e-4)],
    ],
    ids=["far more", "a million times more", "as many", "three kinds"],
)
def test_codes_side_by_side_add_their_rates(device, codes):
    text, exact = side_by_side(*codes)

    assert_gives(mover_for(text, device=device), exact, 256)


@pytest.mark.parametrize("burst", [1e-6, 1e-8, 1e-13])
def test_a_rare_fault_that_fails_alone_counts(device, burst):
    text = f"E({burst}) X0 X1 X2 X3 X4\n" + repetition_text(5, "X_ERROR(0.001)")

    assert_gives(mover_for(text, device=device), burst + repetition_rate(5, 0.001))


def test_rare_bursts_that_need_a_common_fault_count():
    """They have up to six detectors, and the decoder knows nothing of them."""
    bursts = [[0, 2, 4, 6, 8, 10], [1, 2, 3, 7, 8, 12]]
    text = "".join(f"E(1e-12) {' '.join(f'X{q}' for q in burst)}\n" for burst in bursts)
    # One of the seven other qubits must flip too.
    exact = repetition_rate(13, 0.002) + 2e-12 * 7 * 0.002

    assert_gives(mover_for(text + repetition_text(13, "X_ERROR(0.002)"), Majority(distance=13)), exact)


def test_a_surface_code_with_a_bad_qubit_and_a_rare_shortcut_fails_as_under_pymatching(device):
    """The oracle decodes every set of up to four faults."""
    text = "X_ERROR(0.01) 12\nE(1e-10) X5 X10 X15\n" + rotated_text(5, 2e-5)
    model = stim.Circuit(text).detector_error_model()
    chances, flips = errors_of(model)
    matcher, exact = pymatching.Matching.from_detector_error_model(model), 0
    for size in range(1, 5):
        sets = np.array([*combinations(range(len(chances)), size)])
        shots = flips[sets].sum(axis=1, dtype=np.uint8) % 2
        failing = sets[matcher.decode_batch(shots[:, :-1])[:, 0] != shots[:, -1]]
        exact += (chances / (1 - chances))[failing].prod(axis=1).sum() * (1 - chances).prod()

    assert_gives(mover_for(text, "pymatching", device), exact, 512)


@pytest.mark.parametrize("is_seen", [False, True])
def test_a_biased_channel_fails_by_its_rare_case(device, is_seen):
    """However strong, the common case would keep the rare one from acting."""
    common = "X{}" if is_seen else "Z{}"
    chain = f"E(0.01) {common}\nELSE_CORRELATED_ERROR(1e-6) X{{}}\n"
    text = "".join(chain.format(100 + qubit, qubit) for qubit in range(5))
    text += repetition_text(5, "I") + "".join(f"M {100 + qubit}\nDETECTOR rec[-1]\n" for qubit in range(5))
    decoder = Majority(distance=5) if device == "cpu" else "relay"

    assert_gives(mover_for(text, decoder, device), repetition_rate(5, 0.99e-6))


def test_the_interval_covers_where_lifted_sets_make_half_of_the_errors():
    text = "E(1e-8) " + " ".join(f"X{q}" for q in range(9)) + "\n" + repetition_text(9, "X_ERROR(0.01)")
    splitter, exact = Splitter(mover_for(text, Majority(distance=9))), 1e-8 + repetition_rate(9, 0.01)
    populations = list(splitter.populations(64, 1, range(300 * 16), size=32))
    runs = [Spread.of(populations[first : first + 16]) for first in range(0, len(populations), 16)]
    low, high = np.array([run.interval() for run in runs]).T

    assert splitter.lifts is not None
    assert ((low < exact) & (exact < high)).mean() >= 0.92
    assert Spread.of(populations).mean == pytest.approx(exact, rel=0.025)


@pytest.mark.parametrize(
    "text",
    [str(memory_circuit(5, 0.001)), side_by_side((15, 0.01), (3, 1e-10))[0]],
    ids=["even noise", "too rare to matter"],
)
def test_nothing_is_lifted_without_need(device, text):
    assert Splitter(mover_for(text, device=device)).lifts is None


def test_rare_bursts_all_over_a_memory_count_although_the_search_meets_only_some(device):
    """Each round can flip three spaced qubits of a column. The oracle decodes each burst with each fault."""
    plain = memory_circuit(7, 2e-5).flattened()
    qubit_at = {tuple(place): qubit for qubit, place in plain.get_final_qubit_coordinates().items()}
    bursts = "".join(
        f"E(1e-9) X{qubit_at[x, y]} X{qubit_at[x, y + 4]} X{qubit_at[x, y + 8]}\n"
        for x in range(1, 14, 2)
        for y in (1, 3, 5)
    )
    text = "".join(f"{line}\n" + bursts * line.startswith("MR") for line in str(plain).splitlines())
    model = plain.detector_error_model(decompose_errors=True)
    chances, flips = errors_of(stim.Circuit(text).detector_error_model())
    matcher, exact = pymatching.Matching.from_detector_error_model(model), 0
    for burst in np.flatnonzero(chances < 2e-9):
        shots = flips ^ flips[burst]
        exact += chances[burst] * chances[matcher.decode_batch(shots[:, :-1])[:, 0] != shots[:, -1]].sum()
    mover = mover_for(text, "pymatching", device, str(model))

    assert Splitter(mover).lifts[mover.noise.rates < 2e-9].all()
    assert_gives(mover, exact, 256)

import pytest

from harness import in_process
from oracles.sampling import assert_binomial
from qecsweep import InputError, Sampler
from qecsweep.config.sweep import read_sweep
from qecsweep.store.display import print_summary

PAIR = """
E(0.1) X0 X1
X_ERROR(0.2) 1
M 0 1
OBSERVABLE_INCLUDE(0) rec[-2]
OBSERVABLE_INCLUDE(1) rec[-1]
"""


def test_combinations_follow_the_formula(device):
    counts = Sampler(PAIR, combinations=True, seed=1, device=device).counts(50_000)

    for mask, chance in ("EE", 0.1 * 0.8), ("E_", 0.1 * 0.2), ("_E", 0.9 * 0.2):
        assert_binomial(counts.custom_counts[f"obs_mistake_mask={mask}"], 50_000, chance)
    assert sum(counts.custom_counts.values()) == counts.errors


def test_they_have_a_row_of_their_own_and_are_shown(tmp_path, capsys):
    (tmp_path / "pair.stim").write_text(PAIR)
    config = {"circuits": str(tmp_path / "pair.stim"), "stop": {"max_shots": 1000}, "seed": 1}
    assert read_sweep(config)[0].point_id != read_sweep(config | {"combinations": True})[0].point_id

    table = in_process.run(config | {"combinations": True}, tmp_path / "out")
    print_summary(table)

    assert f"EE: {table.custom_counts[0]['obs_mistake_mask=EE']}" in capsys.readouterr().out
    with pytest.raises(InputError, match="combinations: The stratified method"):
        read_sweep(config | {"combinations": True, "method": "stratified"})

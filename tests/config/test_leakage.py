import pytest

from qecsweep import InputError
from qecsweep.store.definitions import definition, stored_task
from qecsweep_kernels.circuit.leakage import LeakageRules, rules_of
from qecsweep_kernels.sampler.program import compile_task

LEAKY = "LEAKAGE({p}) 0\nTICK\nCX 0 1\nM 1\nOBSERVABLE_INCLUDE(0) rec[-1]\n"


def test_rules_take_parameters_and_are_stored_with_the_point(sweep_of):
    table = {"spread": "leakage / 2", "leaked_partner": [0, 0, "p"], "reset_restores": False}
    points = list(sweep_of(LEAKY, grid={"p": 0.1, "leakage": [0.2, 0.4]}, leakage=table))
    assert rules_of(points[1].task.circuit) == LeakageRules((0, 0, 0.1), spread=0.2, reset_restores=0)
    assert points[0].point_id != points[1].point_id
    assert stored_task(definition(points[0])) == points[0].task


def test_stating_a_default_changes_no_id(sweep_of):
    stated = sweep_of(LEAKY, leakage={"lost_partner": "skip", "leaked_readout": "random", "spread": 0})
    assert stated[0].point_id == sweep_of(LEAKY)[0].point_id


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"spred": 0.1}, "leakage: .*Did you mean 'spread'"),
        ({"spread": "6 * p"}, r"p=0.2: leakage: spread takes"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(sweep_of, table, message):
    with pytest.raises(InputError, match=message):
        list(sweep_of(LEAKY, leakage=table))


def test_faults_are_not_counted_beside_leakage(sweep_of):
    with pytest.raises(InputError, match='method = "direct"'):
        _ = compile_task(sweep_of(LEAKY)[0].task).rates

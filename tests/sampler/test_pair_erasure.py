import numpy as np
import pytest
from scipy.stats import chisquare

import qecsweep


@pytest.mark.parametrize("p", [0.05, 0.9])
def test_a_pair_is_erased_as_one_with_all_sixteen_paulis_alike(p, device):
    checks = "MXX 0 4 1 5\nMZZ 0 4 1 5"
    circuit = f"H 0 1\nCX 0 4 1 5\nHERALDED_ERASE2({p}) 0 1 2 3\n{checks}"
    bits = qecsweep.Sampler(circuit, measurements=True, seed=1, device=device).sample(50_000).measurements

    assert (bits[:, 0] == bits[:, 1]).all()
    assert (bits[:, 2] == bits[:, 3]).all()
    outcomes = np.bincount(bits[:, [4, 5, 6, 7, 0, 2]] @ 2 ** np.arange(6), minlength=64)
    chances = np.kron([1 - p, p], [1 - p, *[0] * 15, *[p / 16] * 16])
    assert not outcomes[chances == 0].any()
    assert chisquare(outcomes[chances > 0], 50_000 * chances[chances > 0]).pvalue > 1e-6

import pytest

from qecsweep.config.sweep import load_sweep

FLIP = "X_ERROR({p}) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]\n"


@pytest.fixture
def sweep_of(tmp_path, monkeypatch):
    """Load a config of one circuit file, with a grid and a stop rule unless they are given."""
    monkeypatch.chdir(tmp_path)

    def load(circuit=FLIP, **keys):
        (tmp_path / "c.stim").write_text(circuit)
        source = {} if "generator" in keys else {"circuits": "c.stim"}
        return load_sweep({**source, "grid": {"p": [0.1, 0.2]}, "stop": {"max_shots": 10}, **keys})

    return load

import pytest

from qecsweep_actors.worker import work


@pytest.fixture
def no_enumeration(monkeypatch):
    monkeypatch.setattr(work, "sets_allowed", lambda _: 0)


@pytest.fixture
def config_for(tmp_path):
    def config(circuit, p, name="circuit", **settings):
        (tmp_path / f"{name}.stim").write_text(circuit)
        given = {
            "circuits": str(tmp_path / f"{name}.stim"),
            "grid": {"p": p},
            "method": "stratified",
            "seed": 1,
        }
        return given | {"postselect": "all", "reference": "raw", "stop": {"max_shots": 100_000}} | settings

    return config

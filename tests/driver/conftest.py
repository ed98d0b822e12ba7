import pytest


@pytest.fixture
def orders(tmp_path, monkeypatch):
    """Runs in this process get actors that follow the orders."""
    from harness.cluster import Orders, faulty_actor
    from qecsweep_actors.ray import launcher

    given = Orders(tmp_path / "orders")
    monkeypatch.setattr(launcher, "SamplingActor", faulty_actor(given))
    return given


@pytest.fixture
def said(monkeypatch):
    """What runs in this process have told the user so far."""
    from qecsweep.driver.progress import Progress

    lines = []
    monkeypatch.setattr(Progress, "say", lambda _, text: lines.append(text))
    return lambda: "\n".join(lines)

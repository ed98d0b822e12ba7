import re
from pathlib import Path

import pytest

from harness.sweeps import write_decoder
from qecsweep.driver import survey, trial
from qecsweep.driver.survey import TimeEstimate, estimate
from qecsweep.scheduling.stop import StopRule
from qecsweep_kernels.shots.counts import Counts

NOISY = """
generator = "repetition_code:memory"
grid = { d = 15, p = [0.1, 0.11, 0.12, 0.13] }
stop.max_shots = 1e4
"""


@pytest.fixture(autouse=True)
def _short_trials(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLING_SECONDS", 0)


def test_check_shows_each_point_and_keeps_markup_as_text(cli):
    Path("[red]a.stim").write_text("RX 0\nT 0\nZ_ERROR({p}) 0\nMX 0\nDETECTOR\nOBSERVABLE_INCLUDE(0) rec[-1]")
    Path("a.toml").write_text(
        'circuits = "[red]a.stim"\npostselect = "all"\ngrid.p = [0.1, 0.2]\nstop.max_seconds = 90'
    )
    with pytest.warns(UserWarning, match="observable 0"):
        status, out, _ = cli("check", "a.toml", "--device", "cpu")
    assert status == 0
    assert out.splitlines()[2].split()[:2] == ["[red]a", "0.1"]
    assert all(text in out for text in ("1 of 1", "Points: 2.", "one CPU core: 3 min"))


def test_check_fits_80_columns_and_keeps_a_parameter_named_as_a_column(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    Path("a.stim").write_text("X_ERROR({p}) {qubits}\nM {qubits}\nOBSERVABLE_INCLUDE(0) rec[-1]")
    Path("a.toml").write_text('circuits = "a.stim"\ngrid = {p = [0.1, 0.2], qubits = 7}\nstop.max_shots = 9')

    _, out, _ = cli("check", "a.toml", "--device", "cpu")

    assert max(map(len, out.splitlines())) <= 80
    assert out.startswith("circuit: a, qubits: 7, qubits (found): 1, width: 0")


def test_check_counts_the_operations_that_get_no_noise(cli):
    Path("a.stim").write_text(
        "R 0 1 2\nTICK\nCX 0 1\nTICK\nH[noiseless] 0\nS 1\nTICK\nM 1\nOBSERVABLE_INCLUDE(0) rec[-1]"
    )
    Path("a.toml").write_text(
        'circuits = "a.stim"\nnoise.model = "depolarizing"\ngrid.p = [0.1, 0.2]\nstop.max_shots = 9'
    )
    _, out, _ = cli("check", "a.toml", "--device", "cpu")

    table = out.partition("get no noise")[2]
    assert re.findall(r"\d+ of \d+", table) == ["1 of 2", "0 of 1", "1 of 1", "3 of 3", "4 of 4"]
    assert re.search("1-qubit gates +2-qubit gates +measurement results +qubit resets +idle qubits", table)


def test_the_first_rule_to_be_met_gives_the_estimate():
    trial = Counts(shots=1000, discards=500, errors=10)
    assert estimate(trial, 100, StopRule(max_shots=10**6, max_kept=10**4)) == TimeEstimate(100, 200, False)
    assert estimate(trial, 100, StopRule(max_errors=500, relative_error=0.1)).seconds == pytest.approx(100)
    assert estimate(Counts(shots=9), 100, StopRule(max_shots=900, max_errors=1)) == TimeEstimate(100, 9, True)


def test_a_slow_decoder_is_timed_on_some_points_which_stand_for_the_rest(cli, monkeypatch):
    monkeypatch.setattr(survey, "DECODER_SECONDS", 0)
    decoder = write_decoder(Path(), "time.sleep(0.06 * len(events))")
    Path("a.toml").write_text(f'{NOISY}decoder = "{decoder}"')

    status, out, _ = cli("check", "a.toml", "--device", "cpu")

    assert (status, out.count("not timed")) == (0, 2)
    assert 40 <= int(re.search(r"one CPU core: (\d+) min", out)[1]) < 120  # a busy host oversleeps


def test_a_decoder_that_hangs_is_waited_for_once(cli, monkeypatch):
    monkeypatch.setattr(trial, "PATIENCE_SECONDS", 1)
    Path("a.toml").write_text(f'{NOISY}decoder = "{write_decoder(Path(), "time.sleep(600)")}"')

    status, out, _ = cli("check", "a.toml", "--device", "cpu")

    assert (status, out.count("no answer in 1 s"), out.count("not timed")) == (0, 1, 3)
    assert "one CPU core: unknown" in out


def test_a_decoder_that_exits_is_bad_input(cli):
    Path("a.toml").write_text(f'{NOISY}decoder = "{write_decoder(Path(), "os._exit(0)")}"')

    status, _, err = cli("check", "a.toml", "--device", "cpu")

    assert status == 2
    assert "its process called exit(0)" in err

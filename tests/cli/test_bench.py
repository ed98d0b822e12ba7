import os
import re
from pathlib import Path

import pytest

from qecsweep.bench.peers import _MODES, PEERS, time_peer
from qecsweep.bench.timing import Workload

QUICK = ("--seconds", "0.05", "--no-peers", "--device", "cpu")


def test_the_built_in_circuits_get_a_rate_each(cli):
    status, out, _ = cli("bench", *QUICK)

    assert status == 0
    assert len(re.findall(r"width \d+, .*\n  qecsweep, one core +[\d.e+]+ shots/s", out)) == 2


@pytest.mark.parametrize(
    ("options", "discarded"),
    [((), "1.00000"), (("--records",), "1.00000"), (("--postselect", "none"), "0.00000")],
)
def test_a_file_is_sampled_as_the_options_say(cli, options, discarded):
    Path("a.stim").write_text("X_ERROR(1) 0\nM 0\nDETECTOR rec[-1]")

    status, out, _ = cli("bench", "a.stim", *QUICK, *options)

    assert status == 0
    assert out.startswith("a.stim: width 0")
    assert out.endswith(f"{discarded} discarded\n")


def test_a_bad_circuit_is_named_with_its_line(cli):
    Path("a.stim").write_text("H 0\nCX 0")

    status, _, err = cli("bench", "a.stim", *QUICK)

    assert status == 2
    assert err.startswith("error: a.stim: line 2: ")


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("postselect", [True, False])
def test_a_peer_discards_only_under_post_selection(peer, postselect):
    pytest.importorskip(peer)
    workload = Workload("X_ERROR(1) 0\nM 0\nDETECTOR rec[-1]", postselect, records=False, seconds=0.01)

    timing = time_peer(peer, workload, num_detectors=1)

    assert timing.discards == (timing.shots if postselect else 0)


@pytest.mark.parametrize(
    ("mode", "outcome"),
    [
        (lambda workload, detectors: lambda shots, first: sum(1 for _ in range(shots)), 1.0),
        (lambda workload, detectors: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda workload, detectors: os._exit(3), "its process called exit(3)"),
    ],
)
def test_a_peer_gives_its_timing_or_why_it_has_none(monkeypatch, mode, outcome):
    monkeypatch.setitem(_MODES, "ticit", [mode])

    timing = time_peer("ticit", Workload("M 0", postselect=True, records=False, seconds=0.01), 1)

    assert (timing if isinstance(timing, str) else timing.discards / timing.shots) == outcome

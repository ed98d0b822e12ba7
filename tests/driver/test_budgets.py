"""Time limits hold whatever a decoder does. Decoders here spend a make-believe clock, or hang for good."""

import math
import time
from types import SimpleNamespace

import pandas as pd
import pytest

import qecsweep
from harness import in_process
from harness.sweeps import write_decoder
from qecsweep_actors.worker import pacing
from qecsweep_actors.worker.job import Order
from qecsweep_kernels.estimators.stratified import deadline
from qecsweep_kernels.shots.counts import Counts

NOISY = {"generator": "repetition_code:memory", "grid": {"d": 15, "p": 0.1}, "seed": 1}


@pytest.fixture
def clock(monkeypatch):
    """Only `time.sleep` moves it."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(time, "sleep", lambda seconds: setattr(clock, "now", clock.now + seconds))
    for module in (pacing, deadline):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("seconds_per_shot", [0.002, 0.3])
def test_a_slow_decoder_keeps_to_max_seconds(clock, tmp_path, seconds_per_shot, workers):
    decoder = write_decoder(tmp_path, f"time.sleep({seconds_per_shot} * len(events))")
    config = NOISY | {"decoder": decoder, "stop": {"max_seconds": 1}}

    (row,) = in_process.run(config, tmp_path / "out", workers=workers, shard_seconds=None).itertuples()

    assert row.complete
    assert 1 <= row.seconds == pytest.approx(clock.now)
    assert clock.now <= 1.1 + seconds_per_shot


def test_quick_first_shots_do_not_vouch_for_many_more(clock):
    class Work:
        group = 1

        def run(self, order):
            first = order.shot_offset
            time.sleep(sum(1e-6 if shot < 10 else 0.1 for shot in range(first, first + order.shots)))
            return Counts(order.shots), ()

    (sampled,) = pacing.PacedWork(Work(), has_fast_decoder=False).sample(Order(0, 10**9, seconds=1))

    assert 1 <= sampled.seconds < 2.5


def test_enumeration_keeps_to_max_seconds_and_leaves_a_bound_that_holds(clock, tmp_path):
    decoder = write_decoder(tmp_path, "time.sleep(0.01 * len(events))")
    config = NOISY | {"grid": {"d": 15, "p": 1e-4}, "decoder": decoder, "method": "stratified"}
    truth = in_process.run(config | {"decoder": "none", "stop": {"max_shots": 1000}}, tmp_path / "truth")

    table = in_process.run(config | {"stop": {"max_seconds": 1}}, tmp_path / "out", shard_seconds=None)

    shards = pd.read_parquet(tmp_path / "out/shards")
    assert 1 <= clock.now <= 1.2
    assert list(shards[shards.role == "abandoned"].stratum) == [1]
    assert table.shots[0] > 0
    assert table.error_rate_low[0] <= truth.error_rate[0] <= table.error_rate_high[0]


def test_an_estimate_that_rests_on_no_sampled_error_is_stored_as_a_bound(tmp_path):
    config = NOISY | {"grid": {"d": 15, "p": 1e-3}, "decoder": "pymatching", "method": "stratified"}

    in_process.run(config | {"stop": {"max_shots": 100}}, tmp_path)

    (row,) = pd.read_parquet(tmp_path / "summary.parquet").itertuples()
    assert math.isnan(row.error_rate)
    assert 0 <= row.error_rate_low < row.error_rate_high < 1


def test_a_decoder_that_hangs_is_given_up_and_the_others_do_not_wait_for_that(tmp_path):
    decoders = [write_decoder(tmp_path, "time.sleep(3600)"), "none"]
    config = NOISY | {"decoder": decoders, "stop": {"max_shots": 1000}}

    with pytest.raises(qecsweep.SweepError, match=r"(?s)1 of 2 points failed.*no answer.*raise --timeout"):
        qecsweep.run(config, tmp_path / "out", local=True, device="cpu", workers=1, timeout=1)

    assert list(qecsweep.load(tmp_path / "out").shots) == [0, 1000]

"""What a run does so that its workers spend their time on shots. None of it may change a count."""

import pickle
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import stim

import qecsweep
from harness import in_process
from harness.cluster import wait_until
from harness.sweeps import RANDOM_ON_PURPOSE, assert_undisturbed, write_config
from qecsweep.config import preflight
from qecsweep.config.recipe import Recipe
from qecsweep.config.sweep import load_sweep
from qecsweep.driver import workers
from qecsweep_actors.local.analysts import Analysts
from qecsweep_actors.local.shelving import run_shelf
from qecsweep_actors.worker import analysis
from qecsweep_actors.worker.analysis import parse_ahead, parsed, with_answers
from qecsweep_actors.worker.job import Job
from qecsweep_actors.worker.job_runner import JobRunner
from qecsweep_actors.worker.known_count import miscount
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.models import model as models
from qecsweep_kernels.decoders.models import sharing as shared_models
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.hardware import shelf as shelves
from qecsweep_kernels.hardware.shelf import Shelf, key_of
from qecsweep_kernels.sampler.compiler import sharing as shared_circuits
from qecsweep_kernels.sampler.program import compile_task


def memory(p, d=5):
    noise = {"after_clifford_depolarization": p, "before_measure_flip_probability": p}
    return str(stim.Circuit.generated("surface_code:rotated_memory_z", distance=d, rounds=d, **noise))


def study(folder, d=5):
    for p in (0.004, 0.006, 0.008, 0.01):
        (folder / f"p={p}.stim").write_text(memory(p, d))
    return {"circuits": f"{folder}/*.stim", "decoder": "matching", "seed": 1, "stop": {"max_shots": 3000}}


def forget_analyses():
    for memo in (shared_circuits._COMPILED, shared_models._FOLDED, shared_models._UNROLLED):
        memo.clear()
    models.error_model.cache_clear()


def forbid_analyses(monkeypatch):
    forget_analyses()
    monkeypatch.setattr(shared_circuits, "compile_circuit", None)
    monkeypatch.setattr(models, "_derived", None)
    monkeypatch.setattr(models, "stand_in", None)


def test_a_new_gpu_is_held_against_the_count_of_the_cpu(device):
    assert miscount(device) is None


@pytest.mark.parametrize("form", ["edges", "whole"])
@pytest.mark.parametrize("more", ["", "PAULI_CHANNEL_1(0.0123456789012345, 0.002, 0.003) 1\n"])
def test_a_model_from_the_shelf_is_the_model_to_the_last_bit(form, more, monkeypatch):
    monkeypatch.setattr(shelves, "_WORTH_STORING_SECONDS", 0)
    circuit = parse_circuit(more + memory(0.01 / 3, d=3))
    own, taken = ErrorModel(circuit, form), ErrorModel(circuit, form)
    with run_shelf(1), monkeypatch.context() as patches:
        forget_analyses()
        ErrorModel(circuit, form).use_shelf()
        forbid_analyses(patches)
        taken.use_shelf()
        table = taken.table

    for field in fields(table):
        assert np.array_equal(getattr(table, field.name), getattr(own.table, field.name))
    assert np.array_equal(taken.is_herald, own.is_herald)
    assert taken.dem == own.dem


def test_a_worker_need_not_repeat_what_an_analyst_has_done(tmp_path, monkeypatch):
    point = load_sweep(study(tmp_path, d=7))[1]
    packed = Job(point.source, point.decoder, 1, "").packed()
    text = memory(0.006, d=7)
    with run_shelf(2) as shelf:
        analysts = Analysts(1, shelf)
        analysts.employ(1)
        analysts.offer_text(len(text), lambda: text)
        analysts.offer(len(packed), lambda: packed)
        analysts.offer_text(len(text), lambda: (tmp_path / "done").touch() or "")
        wait_until((tmp_path / "done").exists)
        analysts.close()
        forbid_analyses(monkeypatch)

        monkeypatch.setattr(shared_circuits, "_shape", None)
        monkeypatch.setattr(analysis, "parse_circuit", None)
        assert parsed(text) == point.task.circuit
        point = with_answers(packed)
        assert compile_task(point.source.task).contents.num_detectors == 336
        (model := point.decoder.error_model(point.source.task.circuit)).use_shelf()
        assert model.edges.ends.max() == 335


def test_a_circuit_from_the_shelf_has_the_digest_and_the_lines_of_its_own_text():
    texts = [memory(0.01 / 3, d=3), "\n" + memory(0.01 / 3, d=3), memory(0.01, d=3)]
    with run_shelf(1) as shelf:
        for text in [*texts, "H 0\nCX 0"]:
            parse_ahead(text, shelf)

        for taken, own in zip(map(parsed, texts), map(parse_circuit, texts), strict=True):
            assert circuit_digest(taken) == circuit_digest(own)
            assert [item.line for item in written(taken)] == [item.line for item in written(own)]
        with pytest.raises(CircuitError, match="line 2"):
            parsed("H 0\nCX 0")


def test_the_driver_and_a_worker_load_numba_only_for_a_cpu_kernel():
    code = (
        "import sys, qecsweep.driver.execution, qecsweep_actors.worker.work\n"
        "import qecsweep_kernels.decoders.matching.stages; sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_run_with_idle_cores_has_the_counts_of_one_without(tmp_path, monkeypatch):
    config, offered, offer = study(tmp_path), [], Analysts.offer
    monkeypatch.setattr(workers, "usable_cores", lambda: 3)
    monkeypatch.setattr(Analysts, "offer", lambda *given: offered.append(offer(*given)))
    table = qecsweep.run(config, tmp_path / "a", local=True, device="cpu", workers=1)

    assert len(offered) == 1 + 4  # the one that is tried first, and then all
    assert table.errors.tolist() == in_process.run(config, tmp_path / "b").errors.tolist()
    assert table.errors.min() > 0


@pytest.mark.parametrize(("folder", "room"), [("absent", 10**6), (".", 10)])
def test_a_shelf_that_is_gone_or_full_costs_only_time(tmp_path, monkeypatch, folder, room):
    monkeypatch.setattr(shelves, "_WORTH_STORING_SECONDS", 0)
    shelf = pickle.loads(pickle.dumps(Shelf(tmp_path / folder, room)))

    assert [shelf.fetch(key_of("a"), lambda n=n: [n] * 100) for n in (1, 2)] == [[1] * 100, [2] * 100]
    shelf.close()


def test_the_shelf_of_a_killed_driver_is_removed():
    code = (
        "import os; from qecsweep_actors.local.shelving import run_shelf\n"
        "with run_shelf(1) as shelf: print(shelf._folder, shelf._folder.is_dir(), flush=True); os.kill(0, 9)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, start_new_session=True
    )
    folder, was_there = done.stdout.split()

    assert was_there == "True"
    wait_until(lambda: not Path(folder).exists(), seconds=10)


def test_files_are_built_once_and_tried_once_for_each_shape(tmp_path, monkeypatch):
    (tmp_path / "other.stim").write_text(memory(0.01, d=3))
    built, tried, build = [], [], Recipe.point
    monkeypatch.setattr(Recipe, "point", lambda *given: built.append(given) or build(*given))
    monkeypatch.setattr(preflight, "compile_point", lambda point, *_: tried.append(point.label.circuit))

    assert len({point.point_id for point in load_sweep(study(tmp_path))}) == len(built) == 5
    assert tried == ["other", "p=0.004"]


@RANDOM_ON_PURPOSE
def test_small_points_in_one_call_have_their_own_counts(tmp_path, monkeypatch):
    config, sizes, sample = (
        write_config(tmp_path, 500, p=[n / 100 for n in range(1, 31)]),
        [],
        JobRunner.sample,
    )
    monkeypatch.setattr(JobRunner, "sample", lambda *given: sizes.append(len(given[1])) or sample(*given))
    in_process.run(config, tmp_path / "out", shard_shots=500)

    assert max(sizes) == 8
    assert_undisturbed(config, tmp_path / "out")

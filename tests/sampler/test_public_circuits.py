"""Needs the public benchmark circuits: pytest --circuits=FOLDER."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest, chi2_contingency

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task

CLIFFT_WIDTHS = {
    "coherent_d3_r1": 0,
    "coherent_d5_r1": 0,
    "distillation": 3,
    "coherent_d3_r3": 4,
    "coherent_d5_r5": 13,
    "cultivation_d3": 4,
    "cultivation_d5": 10,
    "cultivation_d7": 19,
}


def post_selected(path, p=0.001):
    circuit = scale_noise(parse_circuit(path.read_text()), p / 0.001)
    return compile_task(Task(circuit, tuple(range(contents_of(circuit).num_detectors)), reference="raw"))


@pytest.mark.parametrize(("name", "width"), CLIFFT_WIDTHS.items())
def test_the_core_is_no_wider_than_cliffts(circuits_dir, name, width):
    assert post_selected(circuits_dir / f"{name}.stim").width <= width


def test_counts_agree_with_other_samplers(circuits_dir, device):
    for theirs in json.loads((circuits_dir / "reference.json").read_text()):
        program = post_selected(circuits_dir / theirs["circuit"], theirs.get("rescale_to", 0.001))
        shots = (2 * 10**9 if device == "gpu" else 5 * 10**6) // (200 if program.width > 10 else 1)
        ours = open_engine(program, 1, device).counts(shots, 0)
        for name in ("discards", "errors"):
            hits = [getattr(ours, name), theirs[name]]
            if sum(hits):
                table = [hits, [shots - hits[0], theirs["shots"] - hits[1]]]
                rare = sum(hits) < 10**5
                test = (
                    binomtest(hits[0], sum(hits), shots / (shots + theirs["shots"]))
                    if rare
                    else chi2_contingency(np.array(table, float))
                )
                assert test.pvalue > 1e-6, (theirs, ours)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "shots"),
    [
        ("cultivation_d3", 10**8),
        ("cultivation_d5", 10**8),
        ("cultivation_d7", 20_000),
        ("coherent_d5_r5", 20_000),
    ],
)
def test_the_gpu_and_the_cpu_count_alike(circuits_dir, name, shots):
    program = post_selected(circuits_dir / f"{name}.stim")
    assert open_engine(program, 2, "gpu").counts(shots, 0) == open_engine(program, 2, "cpu").counts(shots, 0)

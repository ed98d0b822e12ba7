"""What can be known of the kernels without a GPU."""

import re
from pathlib import Path

import numpy as np
import pytest

import qecsweep_kernels.sampler
from oracles.circuits import layered_text, measure_all
from oracles.cuda_on_host import HostModule
from oracles.nvrtc import compile_without_gpu
from oracles.sampling import engine_for
from qecsweep_kernels.hardware.array_kernels import build_array_kernels
from qecsweep_kernels.hardware.counting import COUNT_SOURCE, count_by_kernel, count_true
from qecsweep_kernels.sampler.frames.layout import LayerTables
from qecsweep_kernels.sampler.gpu.passes import PassTables, group_passes
from qecsweep_kernels.sampler.gpu.unrolling import Unrolled
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.noise import NoiseTables
from qecsweep_kernels.sampler.tables.packed import CoreTables
from qecsweep_kernels.sampler.tables.steps import KIND, ROTATE, X
from qecsweep_kernels.sampler.tables.tree import Tree

SOURCES = {path.name: path for path in Path(qecsweep_kernels.sampler.__file__).parent.rglob("*.cu*")}
SIGNATURE = {"SIGN_WORDS": 2, "FILTER_WORDS": 1, "RESULT_WORDS": 1}
LONG_SIGNATURE = {"SIGN_WORDS": 70, "FILTER_WORDS": 2, "RESULT_WORDS": 6}
ONE_MEASUREMENT = Unrolled(["weigh<2, 1, 1>(1);", "decide<0>();"], np.zeros(0), 2, 2, is_real=False)
BUILDS = [
    ("sieve.cu", {}),
    ("records.cu", {}),
    ("long_rows.cu", {"TEAM": 8, "IS_STAGED": 1}),
    ("layers.cu", {}),
    ("walk.cu", SIGNATURE),
    ("walk.cu", LONG_SIGNATURE),
    ("in_registers.cu", SIGNATURE | {"REAL": "double", "THREADS": 128}),
    ("in_shared.cu", SIGNATURE | {"REAL": "double", "TEAM": 128, "THREADS": 128}),
    ("in_shared.cu", LONG_SIGNATURE | {"REAL": "float", "TEAM": 4, "THREADS": 128}),
    ("in_global.cu", SIGNATURE | {"REAL": "double"}),
    ("unrolled.cu", SIGNATURE | ONE_MEASUREMENT.defines() | {"THREADS": 384}),
]


@pytest.mark.parametrize(("file", "defines"), BUILDS, ids=[file for file, _ in BUILDS])
def test_each_kernel_compiles(file, defines):
    assert compile_without_gpu(SOURCES[file], defines).startswith(b"\x7fELF")


def test_every_source_is_compiled():
    assert {file for file, _ in BUILDS} == {name for name in SOURCES if name.endswith(".cu")}


@pytest.mark.parametrize("tables", [CoreTables, NoiseTables, Tree, Batch, PassTables, LayerTables])
def test_structs_have_the_fields_of_their_tuples(tables):
    headers = "".join(path.read_text() for path in SOURCES.values())
    body = re.search(rf"struct {tables.__name__} {{(.*?)}};", headers, re.DOTALL)[1]
    assert tuple(re.findall(r"(\w+);", body)) == tables._fields


def test_the_tiles_of_a_pass_cover_the_state_once_and_hold_its_rotations():
    steps = engine_for(layered_text(9, 6, "DEPOLARIZE1(0.01)") + measure_all(9))._runner.packed.tables.steps
    passes, turns, _ = group_passes(steps)
    masks = []
    for kind, width, _, _, _, first, end, pivots, *vectors in passes.tolist():
        if kind != ROTATE:
            continue
        numbers = bases = np.arange(1 << width - 4)
        for pivot in (bit for bit in range(width) if pivots >> bit & 1):
            bases = bases + (bases & -(1 << pivot))
        for bit, twist in enumerate(vectors[4:7]):
            bases = bases ^ (numbers >> bit & 1) * twist
        offsets = [
            np.bitwise_xor.reduce([v * (i >> b & 1) for b, v in enumerate(vectors[:4])]) for i in range(16)
        ]
        assert sorted((bases[:, None] ^ offsets).ravel()) == list(range(1 << width))
        assert len(set(bases[:8] % 8)) == len(bases[:8])
        masks += [offsets[(form & 0xFFFF) // 2] for form in turns[first:end, 0]]
    assert masks == steps[steps[:, KIND] == ROTATE, X].tolist()
    assert len(passes) < len(steps) / 2


@pytest.mark.parametrize("size", [0, 1, 257, 70_001])
def test_flags_are_counted(size, device):
    flags = np.random.default_rng(size).random(2 * size) < 0.3
    if device == "gpu":
        counted = count_true(pytest.importorskip("cupy").asarray(flags)[::2])
    else:
        counted = count_by_kernel(HostModule(COUNT_SOURCE, {}), np, flags[::2])

    assert counted == flags[::2].sum()


def test_the_array_operations_that_are_built_ahead_all_run(device):
    for build in build_array_kernels("cupy" if device == "gpu" else "numpy"):
        build.result()


def test_the_kernel_that_counts_flags_compiles():
    assert b"count_true" in compile_without_gpu(COUNT_SOURCE, {})

"""Sampling a circuit, and comparing the samples with an exact distribution."""

from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from scipy.stats import binom, hypergeom

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.sampler.compiler import sharing, stages
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.records import unpacked

# The compiler's passes that only gain speed, each with its function and a stand-in that does nothing.
PASSES = {
    "sum_to_cliffords": ("rotations_that_sum_to_cliffords", lambda *_: {}),
    "defer": ("with_deferrals", lambda paulis, _: paulis),
    "schedule": ("narrowest_order", lambda dependencies: list(range(len(dependencies.axes)))),
    "fuse": ("fuse_steps", tuple),
    "simulate_once": ("measurements_last", lambda _: None),
}


def engine_for(
    text, device="cpu", *, seed=1, cache_bytes=1 << 20, measurements=False, without=(), **settings
):
    task = Task(parse_circuit(text), **{"reference": "raw"} | settings)
    with ExitStack() as patches:
        for name in without:
            patches.enter_context(patch.object(stages, *PASSES[name]))
        if without:  # past the cache, which holds circuits that had every pass
            patches.enter_context(patch.object(sharing, "_COMPILED", sharing.Memo(1)))
        program = compile_task(task, measurements=measurements)
    return open_engine(program, seed, device, cache_bytes)


def sample(engine, shots, shot_offset=0):
    return unpacked(engine.records(shots, shot_offset), engine.program.contents)


def histogram(*bit_arrays):
    """Counts by the bits of each array, with '|' between the arrays."""
    bar = np.full((len(bit_arrays[0]), 1), ord("|"), np.uint8)
    parts = [part for bits in bit_arrays for part in (bits.astype(np.uint8) + ord("0"), bar)]
    text = np.ascontiguousarray(np.hstack(parts))
    keys, counts = np.unique(text.view(f"S{text.shape[1]}"), return_counts=True)
    return Counter({key.decode()[:-1]: int(count) for key, count in zip(keys, counts, strict=True)})


def assert_binomial(hits, trials, probability, label=""):
    """Exact tails, so that it holds for rare, certain and impossible events too."""
    probability = np.clip(probability, 0, 1)
    tail = np.minimum(
        binom.cdf(hits, trials, probability), binom.sf(np.asarray(hits) - 1, trials, probability)
    )
    assert np.all(tail > 1e-9), (label, np.divide(hits, trials), probability)


def assert_distribution(counts, exact, shots, label=""):
    keys = sorted(counts.keys() | exact.keys())
    assert_binomial([counts[key] for key in keys], shots, [exact.get(key, 0) for key in keys], (label, keys))


def assert_same_rates(ours, theirs, our_shots, their_shots):
    chance = hypergeom(our_shots + their_shots, np.add(ours, theirs), our_shots)
    assert np.minimum(chance.cdf(ours), chance.sf(np.subtract(ours, 1))).min() > 1e-7

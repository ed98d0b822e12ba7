"""Skipping the passes of a loop changes no shot."""

import random

import numpy as np
import stim

from oracles import dense
from oracles.sampling import engine_for, sample
from qecsweep_kernels.sampler.compiler import sharing
from qecsweep_kernels.sampler.compiler.sensitivity import Tracer


def random_block(rng, length, rotates=False):
    steps = dense.random_circuit(rng, 4, length, max_records=4)
    text = dense.as_text([step for step in steps if rotates or step[0] != "R_PAULI"])
    for head in rng.choices(["DETECTOR", "DETECTOR", "OBSERVABLE_INCLUDE(0)"], k=rng.randint(1, 3)):
        text += f"{head} rec[-{rng.randint(1, 4)}] rec[-{rng.randint(1, 4)}]\n"
    return text


def random_loop(rng):
    ending = rng.choice(["R 0 1 2 3\nH 0\nX 1\n", "MR 0 1 2 !3\nDETECTOR rec[-1] rec[-9]\n"])
    body = rng.choice(["", f"REPEAT 5 {{\n{random_block(rng, 3)}}}\n"]) + random_block(rng, 8) + ending
    return (
        f"{random_block(rng, 8, rotates=True)}REPEAT {rng.randint(4, 14)} {{\n{body}}}\n"
        f"{random_block(rng, 8, rotates=True)}"
    )


def memory(task, rounds):
    return str(stim.Circuit.generated(task, distance=3, rounds=rounds, after_clifford_depolarization=0.01))


def test_shots_are_those_of_a_compiler_that_walks_every_pass(monkeypatch):
    rng = random.Random(3)
    texts = [memory("surface_code:rotated_memory_x", 12), memory("color_code:memory_xyz", 20)]
    texts += [random_loop(rng) for _ in range(12)]

    def shots():
        sharing._COMPILED.clear()
        return [sample(engine_for(text, reference="noiseless"), 200) for text in texts]

    skipping = shots()
    monkeypatch.setattr("qecsweep_kernels.sampler.compiler.lowering._FEWEST_PASSES", 10**9)
    for skipped, walked in zip(skipping, shots(), strict=True):
        assert np.array_equal(skipped.detectors, walked.detectors)
        assert np.array_equal(skipped.observables, walked.observables)


def test_a_longer_loop_is_walked_no_further(monkeypatch):
    walks, run_back = [], Tracer.run_back
    monkeypatch.setattr(Tracer, "run_back", lambda *arguments: walks.append(run_back(*arguments)))
    engine_for(memory("surface_code:rotated_memory_z", 500))
    assert len(walks) < 10

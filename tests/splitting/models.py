"""Circuits whose error rates are known exactly, and splitters for them."""

from dataclasses import replace
from itertools import product
from math import comb
from types import SimpleNamespace

import numpy as np

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import DecoderSpec, decoder_spec
from qecsweep_kernels.decoders.stages.interface import Abilities, Decoded, Stage, Target
from qecsweep_kernels.estimators.scoring.counter import open_scorer
from qecsweep_kernels.estimators.splitting.sets import Mover
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.program import compile_task


class Majority(Stage):
    """For `repetition_text`, and far quicker than matching."""

    can = Abilities("whole")
    distance: int

    def compile(self, task, target):
        return SimpleNamespace(decode=self.decode, watched=None, has_stragglers=False)

    def decode(self, syndromes):
        differing = syndromes.copy()  # from the observed qubit
        for shift in (1, 2, 4, 8, 16):
            differing ^= differing << np.uint64(shift)
        count = sum((differing >> np.uint64(bit)) & np.uint64(1) for bit in range(self.distance - 1))
        return Decoded((count > self.distance // 2).astype(np.uint64))


def repetition_text(distance, noise, first=0, observable=0):
    qubits = " ".join(map(str, range(first, first + distance)))
    checks = "".join(f"DETECTOR rec[-{i}] rec[-{i + 1}]\n" for i in range(1, distance))
    return f"{noise} {qubits}\nM {qubits}\n{checks}OBSERVABLE_INCLUDE({observable}) rec[-1]\n"


def repetition_rate(distance, p):
    weights = range(distance // 2 + 1, distance + 1)
    return sum(comb(distance, w) * p**w * (1 - p) ** (distance - w) for w in weights)


def side_by_side(*codes):
    """Repetition codes of these distances and noise, and the chance that any fails, to first order."""
    texts = (repetition_text(d, f"X_ERROR({p})", 100 * i, i) for i, (d, p) in enumerate(codes))
    return "".join(texts), sum(repetition_rate(d, p) for d, p in codes)


def rotated_text(d, p):
    """The rotated surface code under bit flips, with perfect syndromes."""
    qubits, lines = " ".join(map(str, range(d * d))), []
    for row, column in product(range(d - 1), range(-1, d)):
        if (row + column) % 2:
            corners = [r * d + c for r in (row, row + 1) for c in (column, column + 1) if 0 <= c < d]
            lines.append("DETECTOR " + " ".join(f"rec[-{q + 1}]" for q in corners))
    lines.append("OBSERVABLE_INCLUDE(0) " + " ".join(f"rec[-{q + 1}]" for q in range(d)))
    return "\n".join([f"X_ERROR({p}) {qubits}", f"M {qubits}", *lines])


def mover_for(text, decoder="matching", device="cpu", model=None, **settings):
    program = compile_task(Task(parse_circuit(text), **settings))
    spec = decoder_spec(decoder) if isinstance(decoder, str) else DecoderSpec("majority", decoder)
    spec = replace(spec, model=model)
    return Mover.of(program, open_scorer(program, spec, Target(device, backend_type(device).xp)))

"""Relay, and plain belief propagation with ordered statistics. Both take any error model."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from qecsweep_kernels.decoders.belief import ordered
from qecsweep_kernels.decoders.belief.decoder import BeliefDecoder
from qecsweep_kernels.decoders.belief.graph import ONE, TYPICAL_PRIOR, WEIGHT_PARTS, TannerGraph, tanner_graph
from qecsweep_kernels.decoders.belief.greedy import greedy_tables
from qecsweep_kernels.decoders.belief.legs import Legs
from qecsweep_kernels.decoders.models.basis import basis_detectors
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.interface import Abilities, DecodingTask, Stage, Target
from qecsweep_kernels.errors import InputError

# Their product must fit the kernels' 32 bits.
Iterations = Annotated[int, Field(ge=1, le=100_000)]
LegCount = Annotated[int, Field(ge=0, le=10_000)]
Memory = Annotated[float, Field(ge=-1, le=1)]
Scaling = Annotated[float, Field(ge=1 / ONE, le=1)]

# One, two or three solutions that agree are enough if they came within these many iterations in all.
# So are solutions near the greedy stage's bound, in steps of half a typical fault.
EARLY_STOPS = (8, 60, 160, TYPICAL_PRIOR * WEIGHT_PARTS // 2)
_NO_EARLY_STOPS = (-1, -1, -1, 0)
_CYCLE = (24, 8)  # calm and noisy legs


class _Belief(Stage):
    can = Abilities("whole", is_ours=True)

    one_basis: bool = True
    unsolved: Literal["error", "discard"] = "error"

    def graph(self, model: ErrorModel) -> TannerGraph:
        errors = model.merged_errors
        kept = basis_detectors(errors, model.is_herald) if self.one_basis else np.arange(model.num_detectors)
        return tanner_graph(errors, kept)


class Relay(_Belief):
    can = Abilities("whole", is_ours=True, is_fast=True)

    first_iterations: Iterations = 30
    first_memory: Memory = 0.15
    legs: LegCount = 500
    iterations: Iterations = 40
    least_memory: Memory = -0.22
    most_memory: Memory = 0.8
    prior_noise: Annotated[float, Field(ge=0, le=1)] = 1.0
    solutions: Annotated[int, Field(ge=1, le=10_001)] = 12
    scaling: Scaling = 0.9
    shortcuts: bool = True

    @model_validator(mode="after")
    def _memories_are_in_order(self) -> "Relay":
        if self.least_memory > self.most_memory:
            raise ValueError(f"least_memory is {self.least_memory}, above most_memory, {self.most_memory}")
        return self

    def plan(self) -> Legs:
        least, most = _parts(self.least_memory), _parts(self.most_memory)
        return Legs(
            self.first_iterations,
            _parts(self.first_memory),
            self.legs,
            self.iterations,
            least,
            most - least + 1,
            *_CYCLE,
            2 * _parts(self.prior_noise),
            _parts(self.scaling),
            self.solutions,
            *(EARLY_STOPS if self.shortcuts else _NO_EARLY_STOPS),
        )

    def compile(self, task: DecodingTask, target: Target) -> BeliefDecoder:
        graph = self.graph(task.model)
        greedy = greedy_tables(graph, task.model.num_detectors) if self.shortcuts else None
        return BeliefDecoder(graph, self.plan(), target, greedy=greedy, discards=self.unsolved == "discard")


class BeliefPropagation(_Belief):
    iterations: Iterations = 80
    scaling: Scaling = 0.9
    ordered_statistics: bool = True
    order: Annotated[int, Field(ge=0, le=1000)] = 10

    def plan(self) -> Legs:
        return Legs(self.iterations, 0, 0, 0, 0, 1, *_CYCLE, 0, _parts(self.scaling), 1, *_NO_EARLY_STOPS)

    def compile(self, task: DecodingTask, target: Target) -> BeliefDecoder:
        graph, order = self.graph(task.model), self.order if self.ordered_statistics else None
        if order is not None and graph.num_errors > ordered.MAX_ERRORS:
            raise InputError(
                f"Ordered statistics take at most {ordered.MAX_ERRORS:,} errors, and the model has "
                f'{graph.num_errors:,}. Use fewer rounds, or decoder = "relay".'
            )
        return BeliefDecoder(graph, self.plan(), target, order=order, discards=self.unsolved == "discard")


def _parts(fraction: float) -> int:
    return round(fraction * ONE)

"""Minimum-weight perfect matching: by our kernels and their twin, or by PyMatching."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from qecsweep_kernels.decoders.matching.decoder import MatchingDecoder, MatchingProblem, TrialMatcher
from qecsweep_kernels.decoders.matching.device import DeviceMatcher
from qecsweep_kernels.decoders.matching.few_faults import by_defects
from qecsweep_kernels.decoders.matching.gates import check_no_gate, with_gates_whole
from qecsweep_kernels.decoders.matching.graph import MatchingGraph, matching_graph
from qecsweep_kernels.decoders.matching.kernels import gpu_kernels
from qecsweep_kernels.decoders.models.desaturation import desaturated
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.interface import MAX_GAP, Abilities, CompiledStage, DecodingTask, Target
from qecsweep_kernels.decoders.stages.on_cpu import CpuStage
from qecsweep_kernels.decoders.stages.virtual_nodes import WithVirtualNodes


class PyMatching(CpuStage):
    can = Abilities("edges", gives_gaps=True, uses_heralds=False, reads_only_edges=True, is_fast=True)
    is_correlated: ClassVar[bool] = False

    def graph(self, model: ErrorModel) -> MatchingGraph:
        return matching_graph(model, self.can.uses_heralds, self.is_correlated)

    def errors(self, model: ErrorModel) -> ErrorMatrix:
        return self.graph(model).errors

    def problem(self, task: DecodingTask) -> MatchingProblem:
        return MatchingProblem(self.graph(task.model), task.scored if task.gaps else None, task.gap_cap)

    def compile_on_cpu(self, task: DecodingTask) -> CompiledStage:
        from qecsweep_kernels.decoders.matching.host import HostMatcher  # PyMatching takes a second to import

        return MatchingDecoder(self.problem(task), HostMatcher, np)


class Matching(PyMatching):
    can = replace(PyMatching.can, uses_heralds=True, is_ours=True)
    revision = 2

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        if task.cut_from:
            check_no_gate(task.cut_from)
            return super().compile(task, target)
        return super().compile(replace(task, model=with_gates_whole(task.model)), target)

    def compile_on_cpu(self, task: DecodingTask) -> CompiledStage:
        """PyMatching can neither change its weights by the shot nor stop a gap's search."""
        problem = self.problem(task)
        if len(problem.graph.reweights) or (task.gaps and task.gap_cap < MAX_GAP):
            from qecsweep_kernels.decoders.matching.twin.match import TwinMatcher  # it loads Numba

            return MatchingDecoder(
                problem, partial(by_defects, open_matcher=TwinMatcher, cut_from=task.cut_from), np
            )
        return super().compile_on_cpu(task)

    def compile_for_device(self, task: DecodingTask, target: Target) -> CompiledStage:
        if target.is_trial:
            return MatchingDecoder(self.problem(task), TrialMatcher, target.xp)
        if target.device == "cpu":
            return super().compile_for_device(task, target)
        on_device = partial(DeviceMatcher, kernels=gpu_kernels(target.xp))
        matcher = partial(by_defects, open_matcher=on_device, xp=target.xp, cut_from=task.cut_from)
        return MatchingDecoder(self.problem(task), matcher, target.xp)


class CorrelatedMatching(Matching):
    can = replace(Matching.can, reads_only_edges=False)
    is_correlated = True


class Desaturation(Matching):
    """For the escape stage of magic state cultivation, with the post-selection that it needs."""

    can = replace(Matching.can, form="whole", reads_only_edges=False)
    revision = 1

    def postselected(self, model: ErrorModel) -> tuple[int, ...]:
        return desaturated(model).postselected

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        graph = desaturated(task.model).graph
        matching = Matching().compile(replace(task, model=graph), target)
        return WithVirtualNodes(matching, graph.num_detectors, task.model.num_detectors, target.xp)

"""One pass of belief propagation on one graph, with a greedy cover before it and ordered statistics after."""

import numpy as np

from qecsweep_kernels.decoders.belief.device import DeviceRelay
from qecsweep_kernels.decoders.belief.graph import relay_weights, tanner_graph
from qecsweep_kernels.decoders.belief.legs import Legs, Relayed
from qecsweep_kernels.decoders.belief.ordered import DeviceOrdered, HostOrdered
from qecsweep_kernels.decoders.belief.twin import HostRelay
from qecsweep_kernels.decoders.models.conditionals import Conditionals
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, TakesPriors, Target, in_batches
from qecsweep_kernels.decoders.stages.priors import WithPriors
from qecsweep_kernels.shots.records import DeviceArray

_MARGINALS_AT_ONCE = {"cpu": 2**22, "gpu": 2**28}


class BeliefPass(TakesPriors):
    def __init__(
        self,
        errors: HeraldedErrors,
        legs: Legs,
        target: Target,
        own_priors: bool = False,
        corrections: bool = False,
    ) -> None:
        """It takes priors of each shot's own if it is told so, or if the errors have heralds."""
        self.graph, self.target, self._corrections = tanner_graph(errors), target, corrections
        self.has_stragglers = target.device == "gpu" and legs.legs > 0
        self.relay: DeviceRelay | HostRelay = (
            DeviceRelay(self.graph, legs, own_priors or len(errors.by_herald) > 0, target.xp)
            if target.device == "gpu" and self.graph.num_errors
            else HostRelay(self.graph, legs)
        )

    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        found = self.run(syndromes, priors, corrections=self._corrections)
        corrections = found.corrections if self._corrections else None
        return Decoded(
            found.predictions, unsolved=found.weights < 0, doubtful=found.disputed, corrections=corrections
        )

    def run(self, syndromes: DeviceArray, priors: DeviceArray | None, **wanted: bool) -> Relayed:
        xp, shots = self.target.xp, len(syndromes)
        found = Relayed.blank(self.graph, shots, xp, **wanted)
        if not self.graph.num_errors:
            return found
        self.relay.run(syndromes, xp.arange(shots, dtype=np.int32), xp.zeros(shots, np.int32), priors, found)
        return found


def after_other_basis(
    whole: HeraldedErrors, legs: Legs, target: Target
) -> tuple[CompiledStage, Conditionals] | None:
    """The `first` of `WithPriors`, for a pass on the observables' basis. None if there is no other."""
    other, by_other = whole.other_basis
    if not len(by_other):
        return None
    return WithPriors(BeliefPass(other, legs, target, corrections=True), other, target), by_other


class OrderedStatistics(TakesPriors):
    """In the order of the marginals with which a pass ends, for the shots on which that finds no solution."""

    def __init__(self, first: BeliefPass, order: int) -> None:
        graph, target = first.graph, first.target
        self._first, self._weights = first, target.xp.asarray(graph.weights.astype(np.int16))
        self.ordered = (
            DeviceOrdered(graph, order, target.xp) if target.device == "gpu" else HostOrdered(graph, order)
        )

    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        target = self._first.target
        rows = max(1, _MARGINALS_AT_ONCE[target.device] // len(self._weights))
        return in_batches(self._decode, rows, target.xp, syndromes, *([] if priors is None else [priors]))

    def _decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        marginals = self._first.run(syndromes, priors, marginals=True).marginals
        weights = self._weights if priors is None else relay_weights(priors, self._first.graph.scale)
        weights = self._first.target.xp.broadcast_to(weights, marginals.shape)
        predictions, unsolved = self.ordered.run(syndromes, marginals, weights)
        return Decoded(predictions, unsolved=unsolved, doubtful=~unsolved)

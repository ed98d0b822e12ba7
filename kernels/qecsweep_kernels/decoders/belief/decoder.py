"""The stages in a row: the greedy cover, belief propagation, and ordered statistics."""

import numpy as np

from qecsweep_kernels.decoders.belief.device import DeviceRelay
from qecsweep_kernels.decoders.belief.graph import TannerGraph
from qecsweep_kernels.decoders.belief.greedy import DeviceGreedy, GreedyTables, HostGreedy
from qecsweep_kernels.decoders.belief.legs import Legs
from qecsweep_kernels.decoders.belief.ordered import DeviceOrdered, HostOrdered
from qecsweep_kernels.decoders.belief.twin import HostRelay
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Target
from qecsweep_kernels.shots.records import DeviceArray

UNCONVERGED = "unconverged"
_MARGINALS_AT_ONCE = {"cpu": 2**22, "gpu": 2**28}


class BeliefDecoder(CompiledStage):
    def __init__(
        self,
        graph: TannerGraph,
        legs: Legs,
        target: Target,
        *,
        greedy: GreedyTables | None = None,
        order: int | None = None,
        discards: bool = False,
    ) -> None:
        """Without an `order` there are no ordered statistics. `discards` is for the unsolved shots."""
        xp, on_gpu = target.xp, target.device == "gpu"
        self._xp, self._discards, self._flip_offset = xp, discards, xp.asarray(graph.flip_offset)
        self._rows_at_once = max(1, _MARGINALS_AT_ONCE[target.device] // max(1, graph.num_errors))
        self.has_stragglers = on_gpu and legs.legs > 0
        self.relay = DeviceRelay(graph, legs, xp) if on_gpu else HostRelay(graph, legs)
        self.greedy: DeviceGreedy | HostGreedy | None = None
        if greedy is not None:
            self.greedy = DeviceGreedy(greedy, xp) if on_gpu else HostGreedy(greedy)
        self.ordered: DeviceOrdered | HostOrdered | None = None
        if order is not None and graph.num_errors:
            self.ordered = DeviceOrdered(graph, order, xp) if on_gpu else HostOrdered(graph, order)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        xp, count = self._xp, len(syndromes)
        predictions = xp.zeros((count, len(self._flip_offset)), np.uint64)
        bounds, iterations = xp.zeros((2, count), np.int32)
        if self.greedy is None:
            queue = xp.arange(count, dtype=np.int32)
        else:
            queue = xp.flatnonzero(self.greedy.run(syndromes, predictions, bounds)).astype(np.int32)
            predictions[queue] = 0
        if len(queue):
            self.relay.run(syndromes, queue, bounds, predictions, iterations)
        unsolved, custom_counts = iterations < 0, {}
        if self.ordered is not None and len(rows := xp.flatnonzero(unsolved)):
            custom_counts[UNCONVERGED] = len(rows)
            for start in range(0, len(rows), self._rows_at_once):
                some = rows[start : start + self._rows_at_once]
                own = syndromes[some]
                predictions[some], unsolved[some] = self.ordered.run(own, self.relay.marginals(own))
        predictions ^= self._flip_offset
        discarded = unsolved if self._discards else None
        return Decoded(predictions, discarded=discarded, unsolved=unsolved, custom_counts=custom_counts)

"""What a relay does and what it finds, in the integers that the kernels take."""

from typing import Any, NamedTuple

import numpy as np

from qecsweep_kernels.decoders.belief.graph import ONE, TannerGraph
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.records import DeviceArray


class Legs(NamedTuple):
    """The fields are those of `Legs` in relay.cu, in the same order. Fractions are in parts of `ONE`.

    The defaults give plain min-sum: one leg with no memory.
    """

    first_iterations: int
    first_memory: int = 0
    legs: int = 0  # after the first
    iterations: int = 0  # of each of those
    least_memory: int = 0
    memory_span: int = 1  # how many strengths there are to draw from
    # Legs without a solution go in cycles: calm ones with the true priors, then noisy ones.
    calm_legs: int = 24
    noisy_legs: int = 8
    prior_span: int = 0  # how many factors around 1 there are to draw from at first; it then falls evenly
    scaling: int = ONE  # of the checks' messages
    solutions: int = 1  # it ends at so many
    # It ends sooner if its solutions agree, and the lightest is less than this above the shot's bound.
    slack: int = 0
    joins: int = 1  # with 0, an unsolved leg is dropped, and the lightest solution wins as a whole
    shortest_rival: int = 0  # a patch of fewer errors is no logical error, whatever it flips


class Relayed(NamedTuple):
    """A row for each shot. The kernels fill those of their queue."""

    predictions: DeviceArray
    corrections: DeviceArray  # a bit for each error; no columns unless they are wanted
    marginals: DeviceArray  # of an unsolved shot, as it ended; no columns unless they are wanted
    weights: DeviceArray  # of all solutions joined; -1 if there is none
    disputed: DeviceArray  # two solutions differ by a rival
    iterations: DeviceArray

    @staticmethod
    def blank(
        graph: TannerGraph, shots: int, xp: Any, corrections: bool = False, marginals: bool = False
    ) -> "Relayed":
        return Relayed(
            xp.zeros((shots, graph.flips.shape[1]), np.uint64),
            xp.zeros((shots, word_count(graph.num_errors) * corrections), np.uint64),
            xp.zeros((shots, graph.num_errors * marginals), np.int16),
            xp.zeros(shots, np.int32),
            xp.zeros(shots, bool),
            xp.zeros(shots, np.int32),
        )

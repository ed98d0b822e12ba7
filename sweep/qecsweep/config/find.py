"""The [find] table: a threshold to search for, in place of one parameter's grid.

A search begins as an ordinary sweep, of a few shots at strengths across the range.
"""

import math
from dataclasses import replace

import numpy as np

from qecsweep.config.schema import Config, Find
from qecsweep.methods.registry import COUNTING_METHODS
from qecsweep.scheduling.stop import StopRule
from qecsweep_kernels.errors import InputError

FIRST_SHOTS = 1000
_FIRST_RATIO = 1.6  # between the first strengths
_LEAST_STRENGTHS = 5


def first_strengths(find: Find) -> list[float]:
    least, most = find.range
    count = max(_LEAST_STRENGTHS, 1 + math.ceil((math.log(most) - math.log(least)) / math.log(_FIRST_RATIO)))
    inner = (float(f"{x:.3g}") for x in np.geomspace(least, most, count)[1:-1])
    return sorted({least, most, *(x for x in inner if least < x < most)})


def with_first_grid(config: Config) -> Config:
    if config.find is None:
        return config
    name = config.find.threshold
    if name in config.grid or name in config.derive:
        raise InputError(f"find.threshold: The search chooses {name}. Remove it from [grid] and [derive].")
    if config.method not in COUNTING_METHODS:
        raise InputError('find: Errors are common at a threshold, so a search needs method = "direct".')
    if config.has_budget:
        raise InputError("find: A budget is of given points. Run noise.budget with a grid.")
    return config.model_copy(update={"grid": {**config.grid, name: first_strengths(config.find)}})


def stop_at(shots: int, config: Config) -> StopRule:
    """The search's goal for a point, within the config's own limits."""
    limits = StopRule(**dict(config.stop))
    return replace(limits, max_shots=min(shots, limits.max_shots or shots))

"""The [find] table: a threshold to search for in place of one parameter's grid, or the best of some designs.

A search begins as an ordinary sweep, of a few shots for each design, or at strengths across the range.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qecsweep.columns import RESERVED_NAMES
from qecsweep.config.schema import Config, Find, Stop
from qecsweep.inputs.file_names import parameters_in_name
from qecsweep.inputs.values import Value
from qecsweep.methods.registry import COUNTING_METHODS
from qecsweep.points.point import Label
from qecsweep.scheduling.stop import StopRule
from qecsweep_kernels.errors import InputError, suggestion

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
    if config.find.best:
        if config.method not in COUNTING_METHODS or config.has_budget or config.recorded:
            raise InputError('find.best: It needs method = "direct", and no budget or recorded shots.')
        if config.stop == Stop():
            raise InputError("find.best: Designs without errors would never end. Give a limit under [stop].")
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


def check_best(config: Config, labels: Sequence[Label]) -> None:
    assert config.find
    given = (name for name in labels[0].parameters if name not in config.derive)
    known = ["circuit", "decoder", *given]
    for name in (name for name in config.find.best if name not in known):
        raise InputError(f"find.best: The grid has no parameter {name!r}. {suggestion(name, known)}")
    if len({condition_of(config, label) for label in labels}) == len(labels):
        raise InputError(
            f"find.best: No two points differ in {', '.join(config.find.best)} alone. List more."
        )


def design_of(config: Config, label: Label) -> str:
    assert config.find
    return ", ".join(f"{name} = {_given(config, label).get(name)}" for name in config.find.best)


def condition_of(config: Config, label: Label) -> str:
    """All that the designs of one search share, as far as the config varies it."""
    assert config.find
    given, best = _given(config, label), config.find.best
    # A file's name may be only its parameters, which then stand for it.
    folder, _, name = label.circuit.rpartition("/")
    in_name = parameters_in_name(name, RESERVED_NAMES)
    given["circuit"] = (folder if in_name else label.circuit) * (len(config.generator) != 1)
    given["decoder"] = label.decoder * (len(config.decoder) > 1)
    left_out = {*best, *(given.keys() - config.grid.keys() - {"decoder"} if "circuit" in best else ())}
    return ", ".join(
        f"{name} = {value}" for name, value in given.items() if name not in left_out and value != ""
    )


def _given(config: Config, label: Label) -> dict[str, Value]:
    own = {name: value for name, value in label.parameters.items() if name not in config.derive}
    return {"circuit": label.circuit, "decoder": label.decoder, **own}

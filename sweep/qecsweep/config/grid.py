"""The combinations of a config's parameters."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from qecsweep.config.schema import Config
from qecsweep.inputs.expression import Expression
from qecsweep.inputs.values import Parameters, Value, check_points, parameter_value
from qecsweep_kernels.errors import InputError, located


def check_size(config: Config, circuits: int) -> None:
    sizes = {name: len(axis) for name, axis in config.grid.items()}
    with located("grid"):
        check_points(sizes | {"circuits": circuits, "decoders": len(config.decoder)})


def combinations(config: Config, fixed: Parameters) -> Iterator[Parameters]:
    """Each combination that is not skipped. p varies fastest, so that neighbours compile as one."""
    for name in fixed.keys() & {*config.grid, *config.derive}:
        raise InputError(f"{name!r} is set both by the file's name and by the config. Keep one of them.")
    for name in config.grid.keys() & config.derive.keys():
        raise InputError(f"{name!r} is under both [grid] and [derive]. Keep one of them.")
    order = sorted(config.grid, key=lambda name: name == "p")
    for values in itertools.product(*(config.grid[name] for name in order)):
        chosen = dict(zip(order, values, strict=True))
        parameters = derived(config, {**fixed, **{name: chosen[name] for name in config.grid}})
        with located("skip"):
            skipped = config.skip is not None and config.skip.holds(parameters)
        if not skipped:
            yield parameters


def derived(config: Config, given: Parameters) -> Parameters:
    """An expression may use those that are derived from the grid, wherever they stand in the table."""
    parameters = dict(given)
    for name in _in_order(tuple(config.derive.items())):
        with located(f"derive.{name}"):
            parameters[name] = parameter_value(config.derive[name](parameters))
    return parameters


@lru_cache(maxsize=4)
def _in_order(rules: tuple[tuple[str, Expression], ...]) -> list[str]:
    waiting, order = dict(rules), []
    while waiting:
        name = next((name for name, rule in waiting.items() if waiting.keys().isdisjoint(rule.names)), None)
        if name is None:
            raise InputError(f"derive: There is a cycle among {', '.join(waiting)}.")
        order.append(name)
        del waiting[name]
    return order


def with_inputs(config: Config, names: Iterable[str]) -> set[str]:
    """These parameters, and all from which they are derived."""
    found = set(names)
    for name in reversed(_in_order(tuple(config.derive.items()))):
        if name in found:
            found |= config.derive[name].names
    return found


def of_one_type(rows: Sequence[Parameters]) -> list[Parameters]:
    """Widen each parameter to the type that holds all its values, as a table's column must."""
    seen: dict[str, set[type[Value]]] = defaultdict(set)
    for row in rows:
        for name, value in row.items():
            seen[name].add(type(value))
    widest = {name: min(types, key=(str, float, int, bool).index) for name, types in seen.items()}
    return [{name: widest[name](value) for name, value in row.items()} for row in rows]

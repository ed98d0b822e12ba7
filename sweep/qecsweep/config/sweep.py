"""A config's points. Labels are cheap and all held; a point is built each time that it is asked for."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qecsweep.columns import RESERVED_NAMES
from qecsweep.config import grid
from qecsweep.config.examples import example_path
from qecsweep.config.find import FIRST_SHOTS, check_best, design_of, stop_at, with_first_grid
from qecsweep.config.preflight import BuiltPoints, Lookahead, preflight
from qecsweep.config.reader import read_config
from qecsweep.config.recipe import Recipe
from qecsweep.config.recorded import with_simulations
from qecsweep.config.variants import with_variants
from qecsweep.methods.interface import Method
from qecsweep.methods.registry import method_named
from qecsweep.points.outputs import OutputWatch
from qecsweep.points.point import Label, Point
from qecsweep.scheduling.stop import StopRule
from qecsweep_kernels.errors import InputError, located

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None


@dataclass(frozen=True, slots=True)
class Sweep:
    name: str
    seed: int | None
    stop: StopRule
    method: Method[Any]
    labels: list[Label]
    recipe: Recipe
    watch: OutputWatch = field(default_factory=OutputWatch)
    built: BuiltPoints = field(default_factory=BuiltPoints)  # by the checks

    @property
    def seeks_best(self) -> bool:
        """Then a design that is bad input fails alone."""
        return bool(self.recipe.config.find and self.recipe.config.find.best)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Point:
        return self.built.take(self.labels[index]) or self.recipe.point(self.labels[index])


def load_sweep(config: ConfigSource, overrides: Sequence[str] = ()) -> Sweep:
    """Read a config, or the demo for None, and refuse what would fail once sampling has begun."""
    sweep = read_sweep(config, overrides)
    check_sweep(sweep, Lookahead())
    return sweep


def check_sweep(sweep: Sweep, lookahead: Lookahead) -> None:
    if not sweep.seeks_best:
        return preflight(sweep.recipe, sweep.labels, sweep.watch, sweep.built, lookahead)
    designs, errors = defaultdict(list), []
    for label in sweep.labels:
        designs[design_of(sweep.recipe.config, label)].append(label)
    for labels in designs.values():  # one design that passes shows that the config is not at fault
        try:
            return preflight(sweep.recipe, labels, sweep.watch, sweep.built, lookahead)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def read_sweep(config: ConfigSource, overrides: Sequence[str] = (), folder: Path | None = None) -> Sweep:
    """Builds no point, so it finds no fault in a circuit, unless a budget needs its kinds of noise.

    A dict's paths are relative to `folder`, or to the current one.
    """
    if isinstance(config, Mapping):
        name, folder, settings = "sweep", folder or Path.cwd(), read_config(config, overrides)
    else:
        path = example_path("demo") if config is None else Path(config)
        name, folder, settings = path.stem, path.absolute().parent, read_config(path, overrides)
    with nullcontext() if isinstance(config, Mapping) else located(path):
        method, stop = method_named(settings.method), StopRule(**dict(settings.stop))
        asks_for_gaps = any(isinstance(entry, dict) and entry.get("gaps") for entry in settings.decoder)
        method.check_settings(stop, settings.gaps or asks_for_gaps)
        if settings.combinations and not method.counts_give_rates:
            raise InputError(
                f'combinations: The {method.name} method counts none. Remove it, or use "direct".'
            )
        stop = stop_at(FIRST_SHOTS, settings) if settings.find else stop
        recipe = Recipe(with_first_grid(settings), folder)
        labels = _labels(recipe)
        if settings.find and settings.find.best:
            check_best(settings, labels)
        labels = [*with_variants(labels, recipe.source)] if settings.has_budget else labels
        if settings.recorded and settings.recorded.simulate:
            labels = with_simulations(labels, settings.recorded)
        return Sweep(name, settings.seed, stop, method, labels, recipe)


def _labels(recipe: Recipe) -> list[Label]:
    config = recipe.config
    grid.check_size(config, len(recipe.texts))
    named = [*config.grid, *config.derive, *(name for s in recipe.texts.values() for name in s.parameters)]
    for name in RESERVED_NAMES.intersection(named):
        raise InputError(f"The parameter {name!r} has the name of a column of the results. Rename it.")
    circuits, rows = [], []
    for text in recipe.texts.values():
        with located(text.name):
            for parameters in grid.combinations(config, text.parameters):
                circuits.append(text.name)
                rows.append(parameters)
    if not rows:
        raise InputError("skip: The condition holds for every point, so none is left.")
    return [
        Label(circuit, parameters, decoder, recipe.noise.variant)
        for circuit, parameters in zip(circuits, grid.of_one_type(rows), strict=True)
        for decoder in recipe.decoders
    ]

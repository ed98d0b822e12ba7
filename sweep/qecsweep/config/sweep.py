"""A config's points. Labels are cheap and all held; a point is built each time that it is asked for."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qecsweep.columns import RESERVED_NAMES
from qecsweep.config import grid
from qecsweep.config.builder import PointBuilder
from qecsweep.config.examples import example_path
from qecsweep.config.find import FIRST_SHOTS, stop_at, with_first_grid
from qecsweep.config.outputs import OutputWatch
from qecsweep.config.point import Label, Point
from qecsweep.config.preflight import preflight
from qecsweep.config.reader import read_config
from qecsweep.config.variants import with_variants
from qecsweep.methods.interface import Method
from qecsweep.methods.registry import method_named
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
    builder: PointBuilder
    watch: OutputWatch = field(default_factory=OutputWatch)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Point:
        return self.builder.build(self.labels[index])


def load_sweep(config: ConfigSource, overrides: Sequence[str] = ()) -> Sweep:
    """Read a config, or the demo for None, and refuse what would fail once sampling has begun."""
    sweep = read_sweep(config, overrides)
    preflight(sweep.builder, sweep.labels, sweep.watch)
    return sweep


def read_sweep(config: ConfigSource, overrides: Sequence[str] = ()) -> Sweep:
    """Builds no point, so it finds no fault in a circuit, unless a budget needs its kinds of noise."""
    if isinstance(config, Mapping):
        name, folder, settings = "sweep", Path.cwd(), read_config(config, overrides)
    else:
        path = example_path("demo") if config is None else Path(config)
        name, folder, settings = path.stem, path.absolute().parent, read_config(path, overrides)
    with nullcontext() if isinstance(config, Mapping) else located(path):
        method, stop = method_named(settings.method), StopRule(**dict(settings.stop))
        asks_for_gaps = any(isinstance(entry, dict) and entry.get("gaps") for entry in settings.decoder)
        method.check_settings(stop, settings.gaps or asks_for_gaps)
        stop = stop_at(FIRST_SHOTS, settings) if settings.find else stop
        builder = PointBuilder(with_first_grid(settings), folder)
        labels = _labels(builder)
        labels = [*with_variants(labels, builder.circuit)] if settings.has_budget else labels
        return Sweep(name, settings.seed, stop, method, labels, builder)


def _labels(builder: PointBuilder) -> list[Label]:
    config = builder.config
    grid.check_size(config, len(builder.sources))
    named = [*config.grid, *config.derive, *(name for s in builder.sources.values() for name in s.parameters)]
    for name in RESERVED_NAMES.intersection(named):
        raise InputError(f"The parameter {name!r} has the name of a column of the results. Rename it.")
    circuits, rows = [], []
    for source in builder.sources.values():
        with located(source.name):
            for parameters in grid.combinations(config, source.parameters):
                circuits.append(source.name)
                rows.append(parameters)
    if not rows:
        raise InputError("skip: The condition holds for every point, so none is left.")
    return [
        Label(circuit, parameters, decoder, builder.noise.variant)
        for circuit, parameters in zip(circuits, grid.of_one_type(rows), strict=True)
        for decoder in builder.decoders
    ]

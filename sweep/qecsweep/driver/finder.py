"""Runs a config's [find]: between rounds of sampling, it asks each family's search for its next shots."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pandas as pd

from qecsweep.analysis.families import NAME_COLUMNS, families, is_size
from qecsweep.analysis.fit import fit_axes
from qecsweep.analysis.samples import Samples, listed
from qecsweep.analysis.search import SearchStep, next_step, relative_margin
from qecsweep.config import grid
from qecsweep.config.find import stop_at
from qecsweep.config.schema import Config
from qecsweep.config.sweep import Sweep
from qecsweep.driver.loader import PointLoader
from qecsweep.inputs.values import Value
from qecsweep.points.point import Label, Point
from qecsweep.scheduling.part import WHOLE, SweepPart
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.store.display import printable
from qecsweep_kernels.errors import InputError, located

_MOST_ROUNDS = 40
_LEAST_YIELD = 0.25  # of a round's shots. With fewer, the config's limits are in the way


@dataclass(slots=True)
class Search:
    """Of one family."""

    name: str
    curves: dict[float, Label]  # one point of each size
    noise_model: str  # of them all. What a calibration twirls can differ from point to point
    points: dict[tuple[float, float], str] = field(default_factory=dict)  # ids, by strength and size
    least_shots: float = 0  # in all, once the present round is over
    rounds: int = 0


def searches_of(sweep: Sweep, part: SweepPart = WHOLE) -> list[Search]:
    """The families are those that `fit` will see."""
    find = sweep.recipe.config.find
    if find is None:
        return []
    if part != WHOLE:
        raise InputError("find: Each round of a search needs all shots of the last. Leave out --part.")
    if find.best:
        return []
    names = ({name: getattr(label, name, "") for name in NAME_COLUMNS} for label in sweep.labels)
    table = pd.DataFrame(
        [{**own, **label.parameters} for own, label in zip(names, sweep.labels, strict=True)]
    )
    try:
        x, size = fit_axes(table, find.threshold, find.size)
    except InputError:
        raise InputError(
            "find: A threshold needs codes of several sizes, as d = [5, 9, 13] under [grid] gives. If the "
            "size has another name, give that as find.size."
        ) from None
    searches = []
    for family in families(table, x, size):
        sizes = family.rows[size].dropna().drop_duplicates().sort_values()
        with located(", ".join(filter(None, ["find", str(family)]))):
            if len(sizes) < 2 or sizes.min() <= 0:
                raise InputError(
                    f"A threshold needs two or more sizes above 0, and {size} = {listed([*sizes])}."
                )
            if is_size(size) and set(sizes % 2) == {0, 1}:
                raise InputError(f"Odd and even sizes follow different curves. Give {size} of one parity.")
            noise_model = _shared_noise_model(sweep, [sweep.labels[row] for row in family.rows.index])
        curves = {float(value): sweep.labels[row] for row, value in zip(sizes.index, sizes, strict=True)}
        searches.append(Search(str(family), curves, noise_model))
    return searches


def _shared_noise_model(sweep: Sweep, labels: list[Label]) -> str:
    by_model = {sweep.recipe.noise_model(label): label for label in labels}
    if len(by_model) > 1:
        one, other, *_ = (f"{label} has the noise model {model!r}" for model, label in by_model.items())
        raise InputError(
            f"One search cannot join points that are twirled differently, but {one}, and {other}. "
            "Set twirl = true under [noise], or leave out the sizes that differ."
        )
    return next(iter(by_model))


class Finder:
    def __init__(self, searches: list[Search], loader: PointLoader, say: Callable[[str], None]) -> None:
        self._recipe, self._config = loader.sweep.recipe, loader.sweep.recipe.config
        assert self._config.find
        self._find, self._searches, self._say = self._config.find, searches, say
        self._loader, self._scheduler, self._writer = loader, loader.scheduler, loader.writer
        self._curves = {
            self._curve_of(label): (search, size)
            for search in searches
            for size, label in search.curves.items()
        }
        self._recall()

    def advance(self) -> bool:
        """Call it when the scheduler is done. Returns whether there is more to sample."""
        for point_id, listing in self._writer.catalog.items():
            if listing.in_config and (curve := self._curves.get(self._curve_of(listing.label))):
                curve[0].points[float(listing.label.parameters[self._find.threshold]), curve[1]] = point_id
        while self._searches and not self._scheduler.active:
            self._searches = [search for search in self._searches if self._continues(search)]
        return bool(self._searches)

    def _recall(self) -> None:
        """Take in the folder's points that lie on the curves, whether a search or a grid chose them."""
        name, (least, most) = self._find.threshold, self._find.range
        for point_id, listing in list(self._writer.catalog.items()):
            x, curve = listing.label.parameters.get(name), self._curves.get(self._curve_of(listing.label))
            if not (curve and isinstance(x, float) and least <= x <= most) or x in self._config.grid[name]:
                continue
            label, tally = self._label(curve[0].curves[curve[1]], x), self._writer.ledger.totals.get(point_id)
            if label and tally and (point := self._point(curve[0], label)) and point.point_id == point_id:
                self._loader.request(point, StopRule(max_shots=tally.counts.shots))

    def _continues(self, search: Search) -> bool:
        if not self._scheduler.given_up.keys().isdisjoint(search.points.values()):
            return False
        points = {key: self._scheduler.points[point_id] for key, point_id in search.points.items()}
        rows = [(*key, point.tally.counts.errors, point.tally.kept) for key, point in points.items()]
        step = next_step(Samples.counted(rows), [*search.curves], self._find)
        shots = sum(point.tally.counts.shots for point in points.values())
        if step.more and shots < search.least_shots:
            step = SearchStep(
                step.threshold, shortfall="[stop] or skip holds back its points. Raise those limits."
            )
        elif step.more and search.rounds == _MOST_ROUNDS:
            step = SearchStep(
                step.threshold, shortfall=f"It has had {_MOST_ROUNDS} rounds. Run again to go on."
            )
        more = {key: math.ceil(kept * _shots_per_kept(points, *key)) for key, kept in step.more.items()}
        self._report(search, step, shots, sum(more.values()))
        for (x, size), count in more.items():
            if point := self._own_point(search, size, x):
                had = self._writer.ledger.totals.get(point.point_id, Tally()).counts.shots
                self._loader.request(point, stop_at(had + count, self._config))
                search.points[float(point.label.parameters[self._find.threshold]), size] = point.point_id
        search.least_shots, search.rounds = shots + _LEAST_YIELD * sum(more.values()), search.rounds + 1
        return bool(more)

    def _point(self, search: Search, label: Label) -> Point | None:
        point = self._recipe.point(label)
        return point if point.label.noise_model == search.noise_model else None

    def _own_point(self, search: Search, size: float, x: float) -> Point | None:
        """Another curve can have the very circuit, and a point has one row. Then a neighbour stands in."""
        inward = 1 if x < sum(self._find.range) / 2 else -1
        for strength in (x, float(f"{x * (1 + inward * 1e-4):.6g}")):
            if (label := self._label(search.curves[size], strength)) and (
                point := self._point(search, label)
            ):
                listing = self._writer.catalog.get(point.point_id)
                if not (listing and listing.in_config) or listing.label == point.label:
                    return point
        return None

    def _report(self, search: Search, step: SearchStep, shots: int, more: int) -> None:
        found, value = step.threshold, "not bracketed"
        if found.threshold is not None:
            value = f"{found.threshold:.4g} +- {relative_margin(found):.2%}"
        subject = printable(f"Threshold{f' of {search.name}' * bool(search.name)} in {self._find.threshold}")
        self._say(f"{subject}: {value} after {shots:,} shots." + f" Adding {more:,}." * bool(more))
        if step.shortfall:
            warnings.warn(
                f"{subject}: the search ends short of its precision. {step.shortfall}", stacklevel=1
            )

    def _curve_of(self, label: Label) -> object:
        given = _given(self._config, label)
        given.pop(self._find.threshold, None)
        return label.circuit, label.decoder, frozenset(given.items())

    def _label(self, like: Label, strength: float) -> Label | None:
        parameters = grid.derived(
            self._config, {**_given(self._config, like), self._find.threshold: strength}
        )
        is_skipped = self._config.skip is not None and self._config.skip.holds(parameters)
        return None if is_skipped else replace(like, parameters=parameters)


def _given(config: Config, label: Label) -> dict[str, Value]:
    return {name: value for name, value in label.parameters.items() if name not in config.derive}


def _shots_per_kept(points: dict[tuple[float, float], PointState], x: float, size: float) -> float:
    """As at the nearest strength of that size that has kept any."""
    known = [(abs(key[0] - x), p.tally) for key, p in points.items() if key[1] == size and p.tally.kept]
    return min((distance, t.counts.shots / t.kept) for distance, t in known)[1] if known else 1

"""Runs a config's `find.best`: between rounds of sampling, it gives shots to the contenders."""

import warnings
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from qecsweep.analysis.compare import MOST_DESIGNS
from qecsweep.analysis.race import heat_of, next_shots
from qecsweep.config.find import FIRST_SHOTS, condition_of, design_of, stop_at
from qecsweep.driver.loader import PointLoader
from qecsweep.points.point import Label
from qecsweep.store.display import printable
from qecsweep_kernels.errors import InputError


class Races:
    """One for each combination of the parameters that are not the design."""

    def __init__(self, loader: PointLoader, say: Callable[[str], None]) -> None:
        self._loader, self._scheduler, self._say = loader, loader.scheduler, say
        self._config = loader.sweep.recipe.config
        self._open: dict[str, dict[str, Label]] | None = None  # by condition, and then by point_id

    def advance(self) -> bool:
        """Call it when the scheduler is done. Returns whether there is more to sample."""
        if self._open is None:
            self._open = defaultdict(dict)
            for point_id in self._loader.names:
                for label in self._loader.writer.catalog[point_id].labels:
                    self._open[condition_of(self._config, label)].setdefault(point_id, label)
        self._open = {name: own for name, own in self._open.items() if self._continues(name, own)}
        return bool(self._open)

    def _continues(self, condition: str, labels: dict[str, Label]) -> bool:
        assert self._config.find
        scheduler, precision = self._scheduler, self._config.find.precision
        points = [scheduler.points[point_id] for point_id in labels if point_id not in scheduler.given_up]
        if not points:
            return False
        if len(points) > MOST_DESIGNS:
            raise InputError(
                f"find.best: There are {len(points):,} designs, and the limit is {MOST_DESIGNS:,}."
            )
        errors, kept = np.array([(point.tally.counts.errors, point.tally.kept) for point in points]).T
        heat = heat_of(errors, kept, precision)
        contenders = [points[index] for index in heat.contenders]
        free = [p for p in contenders if not p.tally.meets(stop_at(2**62, self._config))]
        subject = printable(f"Best design{f' at {condition}' * bool(condition)}")
        leader = printable(design_of(self._config, labels[contenders[0].point_id]))
        shots, rivals = sum(point.tally.counts.shots for point in points), len(contenders) - 1
        if not rivals:
            self._say(f"{subject}: {leader}, after {shots:,} shots.")
        elif heat.is_settled:
            self._say(
                f"{subject}: {leader}, after {shots:,} shots. "
                f"{rivals} more are at most {precision:.2%} better."
            )
        elif not free:
            warnings.warn(
                f"{subject}: {leader} leads, but [stop] ends the search while {rivals} more can still win. "
                "Raise its limits.",
                stacklevel=1,
            )
        else:
            self._say(f"{subject}: {rivals + 1} of {len(points)} can still win after {shots:,} shots.")
            goal = next_shots(min(point.tally.counts.shots for point in free), FIRST_SHOTS)
            for point in (point for point in free if point.tally.counts.shots < goal):
                self._loader.extend(point.point_id, stop_at(goal, self._config))
            return True
        return False

"""Error and discard rates against one parameter."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from qecsweep.analysis.families import Family, described, families, grouped
from qecsweep.analysis.fit import threshold_of
from qecsweep.analysis.panels.marks import Style, draw_rate, finish, is_logarithmic, label_log_axis, literal
from qecsweep.analysis.selection import RateUnit
from qecsweep.statistics.intervals import Floats, exact_interval

MAX_THRESHOLDS = 4


@dataclass(frozen=True, slots=True)
class Curves:
    table: pd.DataFrame
    x: str | None  # None puts the curves, of one point each, side by side
    size: str | None
    unit: RateUnit

    def draw_errors(self, ax: Axes) -> None:
        found = families(self.unit.unsaturated(self.table), self.x, self.size)
        legend = []
        for label, x, rows, style in self._curves(found):
            rates = (
                rows[name].to_numpy(float) for name in ("error_rate", "error_rate_low", "error_rate_high")
            )
            rate, low, high = (self.unit.convert(values, rows) for values in rates)
            legend.append((draw_rate(ax, x, rate, low, high, style), label))
        if (self.table["discard_rate"] == 1).all():
            ax.text(0.5, 0.5, "Every shot was discarded", transform=ax.transAxes, ha="center")
            ax.set_ylim(1e-3, 1)
        ax.set_yscale("log")
        if len(found) <= MAX_THRESHOLDS:
            legend += self._mark_thresholds(ax, found)
        self._finish(ax, f"Logical error rate {self.unit}", legend)

    def draw_discards(self, ax: Axes) -> None:
        legend = []
        for label, x, rows, style in self._curves(families(self.table, self.x, self.size)):
            rate = low = high = rows["discard_rate"].to_numpy(float)
            if (rows["method"] == "direct").all():
                low, high = exact_interval(rows["discards"], rows["shots"])
            legend.append((draw_rate(ax, x, rate, low, high, style), label))
        ax.set_ylim(0, min(1.0, ax.get_ylim()[1]))
        self._finish(ax, "Discard rate", legend)

    def _curves(self, found: list[Family]) -> Iterator[tuple[str, Floats, pd.DataFrame, Style]]:
        sizes = sorted(self.table[self.size].dropna().unique()) if self.size else []
        position = 0
        for number, family in enumerate(found):
            for key, rows in grouped(family.rows, [self.size] if self.size else []):
                if self.x:
                    rows = rows.dropna(subset=self.x).sort_values(self.x)
                x = rows[self.x].to_numpy(float) if self.x else np.full(len(rows), float(position))
                colour = sizes.index(*key.values()) if key else len(sizes) + number
                style = Style.numbered(colour, number if len(found) > 1 else colour, number if sizes else 0)
                yield described({**family.key, **key}), x, rows, style
                position += 1

    def _mark_thresholds(self, ax: Axes, found: list[Family]) -> Iterator[tuple[Artist, str]]:
        if not (self.x and self.size):
            return
        for number, family in enumerate(found):
            result = threshold_of(family.rows, self.x, self.size, self.unit)
            if result["threshold"] is not None:
                ax.axvspan(result["low"], result["high"], color="0.5", alpha=0.2, lw=0)
                line = ax.axvline(
                    result["threshold"], color="0.3", lw=0.9, ls=Style.numbered(0, 0, number).dashes
                )
                value = "threshold {threshold:.3g} ({low:.3g} to {high:.3g})".format(**result)
                yield line, ", ".join(filter(None, [str(family), value]))

    def _finish(self, ax: Axes, y_label: str, legend: list[tuple[Artist, str]]) -> None:
        if self.x is None:
            names = [literal(label or self.table["circuit"].iloc[0]) for _, label in legend]
            ax.set_xticks(range(len(names)), names, rotation=20, ha="right")
            ax.set_xlim(-0.5, len(names) - 0.5)
            finish(ax, "", y_label, [], self.table)
            return
        values = self.table[self.x].dropna().to_numpy(float)
        if self.table[self.x].dtype.kind == "i" and values.max() < 100:
            ax.xaxis.set_major_locator(ticker.FixedLocator(np.unique(values).tolist(), nbins=12))
        elif is_logarithmic(values):
            ax.set_xscale("log")
            label_log_axis(ax.xaxis, values)
        finish(ax, self.x, y_label, legend, self.table)

"""Error and discard rates against one parameter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from qecsweep.analysis.families import Family, described, families, grouped, is_size
from qecsweep.analysis.fit import threshold_of
from qecsweep.analysis.panels.axis import scale_log_y, scale_x
from qecsweep.analysis.panels.marks import COLOURS, Style, draw_rate, finish
from qecsweep.analysis.panels.text import literal
from qecsweep.analysis.samples import of_one_parity, samples_of
from qecsweep.analysis.selection import RateUnit, rate_columns
from qecsweep.analysis.suppression import Factor, fitted_line
from qecsweep.methods.registry import COUNTING_METHODS
from qecsweep.statistics.intervals import Floats, exact_interval
from qecsweep.store.summary import interval_methods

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
            rate, low, high = (self.unit.convert(values, rows) for values in rate_columns(rows))
            if line := self._fitted_line(rows):
                sizes, rates, factor = line
                ax.plot(sizes, rates, color=style.colour, ls=style.dashes, lw=1, gid="fit")
                label = ", ".join(filter(None, [label, f"fit: Λ = {factor.factor:.3g}"]))
                style = replace(style, dashes="")  # only the fit is a line
            legend.append((draw_rate(ax, x, rate, low, high, style), label))
        if (self.table["discard_rate"] == 1).all():
            ax.text(0.5, 0.5, "Every shot was discarded", transform=ax.transAxes, ha="center")
        scale_log_y(ax)
        if len(found) <= MAX_THRESHOLDS:
            legend += self._mark_thresholds(ax, found)
        self._finish(ax, f"Logical error rate {self.unit}", legend)

    def draw_discards(self, ax: Axes) -> None:
        legend = []
        for label, x, rows, style in self._curves(families(self.table, self.x, self.size)):
            rate = low = high = rows["discard_rate"].to_numpy(float)
            if rows["method"].isin(COUNTING_METHODS).all():
                low, high = exact_interval(rows["discards"], rows["shots"])
            legend.append((draw_rate(ax, x, rate, low, high, style), label))
        ax.set_ylim(0, min(1.0, ax.get_ylim()[1]))
        self._finish(ax, "Discard rate", legend)

    def _curves(self, found: list[Family]) -> Iterator[tuple[str, Floats, pd.DataFrame, Style]]:
        sizes = sorted(self.table[self.size].dropna().unique()) if self.size else []
        position = 0
        for number, family in enumerate(found):
            for key, rows in grouped(family.rows, self._curve_keys(family.rows)):
                if self.x:
                    rows = rows.dropna(subset=self.x).sort_values(self.x)
                x = rows[self.x].to_numpy(float) if self.x else np.full(len(rows), float(position))
                colour = sizes.index(*key.values()) if key else number
                dashes = number if key else number // len(COLOURS)
                style = Style.numbered(colour, number if len(found) > 1 else colour, dashes)
                yield described({**family.key, **key}), x, rows, style
                position += 1

    def _fitted_line(self, rows: pd.DataFrame) -> tuple[Floats, Floats, Factor] | None:
        if not (self.x and is_size(self.x)):
            return None
        return fitted_line(of_one_parity(samples_of(rows, self.x, self.x, self.unit), self.x)[0])

    def _curve_keys(self, rows: pd.DataFrame) -> list[str]:
        """An x that follows the size, as a count of qubits does, gives one curve through all sizes."""
        if not self.size:
            return []
        if self.x and rows[self.x].nunique() > 1 >= rows.groupby(self.size)[self.x].nunique().max():
            return []
        return [self.size]

    def _mark_thresholds(self, ax: Axes, found: list[Family]) -> Iterator[tuple[Artist, str]]:
        if not (self.x and self.size) or is_size(self.x):
            return
        for number, family in enumerate(found):
            result = threshold_of(family.rows, self.x, self.size, self.unit)
            if result["threshold"] is not None:
                dashes = Style.numbered(0, 0, number).dashes
                line = ax.axvline(result["threshold"], color="0.3", lw=0.9, ls=dashes)
                yield line, ", ".join(filter(None, [str(family), f"threshold {result['threshold']:.3g}"]))
                whole, crossing = ((result[f"{of}low"], result[f"{of}high"]) for of in ("", "crossing_"))
                bands = [(crossing, "", 0.3), (whole, ", with drift", 0.15)][: 1 + (whole != crossing)]
                for (low, high), remark, alpha in (
                    [(whole, ", coarse grid", 0.15)] if result["add"] else bands
                ):
                    band = ax.axvspan(low, high, color="0.5", alpha=alpha, lw=0)
                    yield band, f"{low:.3g} to {high:.3g}{remark}"

    def _finish(self, ax: Axes, y_label: str, legend: list[tuple[Artist, str]]) -> None:
        intervals = interval_methods(self.table["method"]) + ", combined" * bool(self.unit.combine)
        if self.x is None:
            names = [literal(label or self.table["circuit"].iloc[0]) for _, label in legend]
            ax.set_xticks(range(len(names)), names, rotation=20, ha="right")
            ax.set_xlim(-0.5, len(names) - 0.5)
            finish(ax, "", y_label, [], intervals)
            return
        scale_x(ax, self.table[self.x].dropna().to_numpy(float), self.table[self.x].dtype.kind == "i")
        finish(ax, self.x, y_label, legend, intervals)

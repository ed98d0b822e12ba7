"""Pictures of a summary: which panels to draw, and the figure that holds them."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qecsweep.analysis.compare import Comparison, comparison
from qecsweep.analysis.families import (
    checked_parameter,
    choose_axes,
    described,
    families,
    grouped,
    is_size,
    strengths,
    varying,
)
from qecsweep.analysis.fit import DEFAULT_TARGET, extrapolations, fit_axes
from qecsweep.analysis.gaps import has_gaps
from qecsweep.analysis.observables import chosen_rates
from qecsweep.analysis.panels.budget_bars import MAX_SERIES, draw_budget
from qecsweep.analysis.panels.contour import contour_of
from qecsweep.analysis.panels.curves import Curves
from qecsweep.analysis.panels.fidelity import draw_fidelity
from qecsweep.analysis.panels.footprint import draw_footprints
from qecsweep.analysis.panels.gap_cuts import draw_gap_cuts
from qecsweep.analysis.panels.heatmap import colour_scale, draw_heatmap
from qecsweep.analysis.panels.legend import BESIDE
from qecsweep.analysis.panels.ranking import RANKING, draw_ranking, inches_for
from qecsweep.analysis.rounds import counts_rounds, rounds_name, study_of
from qecsweep.analysis.selection import RateUnit, Results
from qecsweep_kernels.errors import InputError, suggestion

KINDS = (
    "main",
    "errors",
    "discards",
    "heatmap",
    "gaps",
    "footprint",
    "contour",
    "budget",
    "fidelity",
    "detections",
    "ranking",
)
PANEL_INCHES = (5.0, 3.8)
MAX_PANELS = 12
MIN_HEATMAP_SIDE = 4  # values of each parameter, for the main plot to be a heat map
MIN_CONTOUR = 3  # thresholds along a parameter, for the main plot to show them
MOST_SIDE_BY_SIDE = 8  # points with no axis, past which the main plot is a ranking

Panel = Callable[[Axes], None]


@dataclass(frozen=True, slots=True)
class View:
    kind: str = "main"
    x: str | None = None
    y: str | None = None
    size: str | None = None
    where: str | None = None
    unit: RateUnit = RateUnit()  # noqa: RUF009 - frozen
    target: float = DEFAULT_TARGET
    qubits: str | None = None
    rounds: str | None = None


def plot(
    results: Results,
    kind: str = "main",
    *,
    x: str | None = None,
    y: str | None = None,
    size: str | None = None,
    where: str | None = None,
    per_round: str | int | None = None,
    per_observable: str | int | None = None,
    observable: str | int | None = None,
    combine: str | None = None,
    target: float = DEFAULT_TARGET,
    qubits: str | None = None,
    rounds: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a summary or a results folder, and return the axes. The options are those of `qecsweep plot`.

    Where the picture has several panels, the others are in `ax.figure.axes`; given axes get the first only.
    """
    unit = RateUnit(per_round, per_observable, observable, combine)
    panels = _panels(results, View(kind, x, y, size, where, unit, target, qubits, rounds))
    if ax is None:
        from matplotlib import pyplot

        return _laid_out(pyplot.figure(), panels).axes[0]
    panels[0](ax)
    return ax


def rendered(results: Results, view: View, file_format: str) -> bytes:
    return _saved(_laid_out(Figure(), _panels(results, view)), file_format)


def rendered_ranking(found: Comparison, file_format: str) -> bytes:
    return _saved(_laid_out(Figure(), _rankings(found)), file_format)


def _saved(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    # Journals ask for TrueType in place of matplotlib's Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format=file_format, dpi=200, bbox_inches="tight")
    return buffer.getvalue()


def main_plot_png(summary: pd.DataFrame) -> bytes:
    with warnings.catch_warnings(action="ignore"):
        return rendered(summary, View(), "png")


def _panels(results: Results, view: View) -> list[Panel]:
    if view.kind not in KINDS:
        raise InputError(f"There is no kind of plot {view.kind!r}. {suggestion(view.kind, KINDS)}")
    if view.kind == "budget":
        return _budgets(results, view)
    if view.kind == "ranking":
        return _rankings(comparison(results, None, None, view.where, view.unit))
    table = chosen_rates(results, view.where, view.unit)
    is_plain = view.kind == "main" and not (view.x or view.y) and view.unit == RateUnit()
    if (
        view.kind == "fidelity"
        or (view.kind == "main" and view.rounds)
        or (is_plain and counts_rounds(table))
    ):
        return [partial(draw_fidelity, study=study_of(table, view.rounds, view.size, view.unit))]
    if view.kind == "detections":
        return _detections(results, table, view)
    if view.kind == "footprint":
        return [_footprints(results, table, view)]
    if view.kind == "contour":
        along = view.y and checked_parameter(table, view.y)
        contour = contour_of(table, *fit_axes(table, view.x, view.size), along, view.unit)
        if not contour.longest():
            raise InputError(
                "A contour needs curves that cross at several values of a second parameter, --y."
            )
        return [contour.draw]
    if view.kind == "discards" and view.unit.combine:
        raise InputError("Each memory has its own discard rate. Leave out combine.")
    if view.kind == "gaps":
        if view.unit != RateUnit():
            raise InputError(
                "Gap cuts are of any error in a kept shot. Leave out the options that choose a rate."
            )
        return [partial(draw_gap_cuts, table=table)]
    if view.kind == "heatmap" or (view.kind == "main" and (view.y or (not view.x and _suits_heatmap(table)))):
        return _heatmaps(table, view)
    curves = Curves(table, *choose_axes(table, view.x, view.size), view.unit)
    if view.kind != "main":
        return [curves.draw_errors if view.kind == "errors" else curves.draw_discards]
    panels: list[Panel] = [curves.draw_errors]
    if shows_ranking(table, view):
        with suppress(InputError):  # as when no shot was kept
            return _rankings(comparison(results, None, None, view.where, view.unit))
    if curves.x and curves.size and not is_size(curves.x):
        contour = contour_of(table, curves.x, curves.size, None, view.unit)
        panels += [contour.draw] * (contour.longest() >= MIN_CONTOUR)
    if table["custom_counts"].map(has_gaps).any():
        cuts = partial(draw_gap_cuts, table=table[table["custom_counts"].map(has_gaps)])
        if len(table) == 1 and view.unit == RateUnit():
            return [cuts]  # whose first point is the plain error rate
        panels.append(cuts)
    return [*panels, curves.draw_discards] if (table["discard_rate"] > 0).any() else panels


def shows_ranking(table: pd.DataFrame, view: View) -> bool:
    """Whether the main plot does, as the points have no axis and are too many to stand side by side."""
    return choose_axes(table, view.x, view.size)[0] is None and len(table) > MOST_SIDE_BY_SIDE


def _rankings(found: Comparison) -> list[Panel]:
    groups = list(grouped(found.table, found.conditions))
    if len(groups) > MAX_PANELS:
        raise InputError(f"There would be {len(groups)} rankings. Choose 1 to {MAX_PANELS} with --where.")
    return [partial(draw_ranking, rows=rows, found=found, title=described(key)) for key, rows in groups]


def _footprints(results: Results, table: pd.DataFrame, view: View) -> Panel:
    x, size = fit_axes(table, view.x, view.size)
    fitted = extrapolations(results, table, x, size, view.unit, view.target, view.qubits)
    found = [(family, tables["footprint"]) for family, tables in fitted]
    return partial(draw_footprints, found=found, x=x, size=size, goal=f"{view.target:g} errors {view.unit}")


def _detections(results: Results, table: pd.DataFrame, view: View) -> list[Panel]:
    from qecsweep.analysis.detections import detections_of  # it imports the models
    from qecsweep.analysis.panels.detection_fractions import detection_panels

    rounds = checked_parameter(table, view.rounds) if view.rounds else rounds_name(table)
    return detection_panels(detections_of(results, table, rounds))


def _budgets(results: Results, view: View) -> list[Panel]:
    from qecsweep.analysis.noise_budget import noise_budget  # it imports the compiler

    if view.unit.observable is not None or view.unit.combine:
        raise InputError("A budget is of any error of one circuit. Leave out observable and combine.")
    rows = noise_budget(results, where=view.where, size=view.size).dropna(subset="share")
    if rows.empty:
        raise InputError("No point has errors enough for a budget by kind of noise. Add shots.")
    if (count := rows["point_id"].nunique()) > MAX_SERIES:
        raise InputError(
            f"There would be {count} bars for each kind. Choose 1 to {MAX_SERIES} points with --where."
        )
    kinds = [*rows.groupby("kind")["share"].mean().sort_values(ascending=False).index]
    return [partial(draw_budget, rows=own, kinds=kinds) for _, own in rows.groupby("of", sort=False)]


def _suits_heatmap(table: pd.DataFrame) -> bool:
    names = [name for name in strengths(table) if table[name].nunique() >= MIN_HEATMAP_SIDE][:2]
    if len(names) < 2:
        return False
    found = families(table, *names)
    cells = table[names[0]].nunique() * table[names[1]].nunique()
    return len(found) <= MAX_PANELS and all(
        cells / 2 <= len(f.rows) and not f.rows.duplicated(names).any() for f in found
    )


def _heatmaps(table: pd.DataFrame, view: View) -> list[Panel]:
    free = [name for name in varying(table) if name not in (view.x, view.y)]
    wanted = [name and checked_parameter(table, name) for name in (view.x, view.y)]
    x, y = (name or (free.pop(0) if free else "") for name in wanted)
    if not (x and y) or x == y:
        raise InputError("A heat map needs two numeric parameters that vary. Name them with --x and --y.")
    table = view.unit.unsaturated(table)
    found = families(table, x, y)
    if not 0 < len(found) <= MAX_PANELS:
        raise InputError(f"There would be {len(found)} heat maps. Choose 1 to {MAX_PANELS} with --where.")
    scale = colour_scale(table, view.unit)
    return [partial(draw_heatmap, family=family, x=x, y=y, unit=view.unit, scale=scale) for family in found]


def _laid_out(figure: Figure, panels: list[Panel]) -> Figure:
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    lines = -(-len(panels) // columns)
    figure.set_layout_engine("constrained")
    axes = [figure.add_subplot(lines, columns, number + 1) for number in range(len(panels))]
    figure.set_size_inches(PANEL_INCHES[0] * columns, PANEL_INCHES[1] * lines)
    for panel, ax in zip(panels, axes, strict=True):
        panel(ax)
    if ranked := [len(ax.get_yticks()) for ax in axes if ax.get_gid() == RANKING]:
        figure.set_size_inches(1.3 * PANEL_INCHES[0] * columns, max(2, inches_for(max(ranked))) * lines)
    # A legend beside its panel gets room of its own.
    legends = [legend for ax in axes if (legend := ax.get_legend()) and legend.get_gid() == BESIDE]
    if legends:
        extents = [legend.get_window_extent() for legend in legends]
        width, height = (
            max(getattr(box, side) for box in extents) / figure.dpi for side in ("width", "height")
        )
        figure.set_size_inches(
            (PANEL_INCHES[0] + width) * columns, max(PANEL_INCHES[1], height + 0.8) * lines
        )
    return figure

"""What the panels share: a curve with its band, colours, and labels that keep users' text as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from qecsweep.statistics.intervals import Floats
from qecsweep.store.summary import interval_methods

# Okabe and Ito's, which colour-blind readers tell apart, then three more.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#882255",
    "#999933",
    "#777777",
)
MARKERS = "osD^PX*<>h"
DASHES = ("-", "--", "-.", ":")
MAX_LEGEND = 40
MAX_LEGEND_INSIDE = 260  # lines times characters; a larger one would hide the curves


@dataclass(frozen=True, slots=True)
class Style:
    colour: str
    marker: str
    dashes: str

    @staticmethod
    def numbered(colour: int, shape: int, dashes: int) -> "Style":
        return Style(
            COLOURS[colour % len(COLOURS)], MARKERS[shape % len(MARKERS)], DASHES[dashes % len(DASHES)]
        )

    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "ls": self.dashes, "ms": 4, "lw": 1.2}


def literal(text: object) -> str:
    return str(text).replace("$", r"\$")


def draw_rate(
    ax: Axes, x: Floats, rate: Floats, low: Floats, high: Floats, style: Style, **line: Any
) -> Artist:
    """A rate of 0 is drawn as a hollow triangle at its upper bound, and one that is undefined not at all."""
    seen, unseen = rate > 0, rate == 0
    (curve,) = ax.plot(x, np.where(seen, rate, np.nan), **{**style.line(), **line})
    if len(x) == 1 or not (seen[1:] & seen[:-1]).any():
        ax.vlines(x[seen], low[seen], high[seen], color=style.colour, lw=1)
    ax.fill_between(x, low, high, where=seen.tolist(), color=style.colour, alpha=0.2, lw=0)
    if unseen.any():
        ax.plot(x[unseen], high[unseen], "v", color=style.colour, mfc="none", ms=6, gid="bound")
    return curve


def finish(
    ax: Axes, x_label: str, y_label: str, legend: Sequence[tuple[Artist, str]], table: pd.DataFrame
) -> None:
    ax.set(xlabel=literal(x_label), ylabel=literal(y_label))
    ax.grid(which="major", color="0.85", lw=0.6)
    ax.grid(which="minor", color="0.94", lw=0.4)
    ax.set_axisbelow(True)
    ax.set_title(
        f"Intervals: {interval_methods(table['method'])}", loc="right", fontsize="x-small", color="0.4"
    )
    entries = [(handle, literal(label)) for handle, label in legend if label]
    if len(entries) > MAX_LEGEND:
        entries[MAX_LEGEND:] = [(Line2D([], [], ls=""), f"and {len(entries) - MAX_LEGEND} more")]
    if entries and any(line.get_gid() == "bound" for line in ax.lines):
        entries.append((Line2D([], [], ls="", marker="v", color="0.3", mfc="none"), "none seen: upper bound"))
    if len(entries) * max([25, *(len(label) for _, label in entries)]) > MAX_LEGEND_INSIDE:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        ax.legend(*zip(*entries, strict=True), fontsize="x-small", **beside).set_gid("beside")
    elif entries:
        ax.legend(*zip(*entries, strict=True), fontsize="small", framealpha=0.9, edgecolor="0.85")


def is_logarithmic(values: Floats) -> bool:
    return bool(len(values) and values.min() > 0 and values.max() >= 4 * values.min())


def label_log_axis(axis: Axis, values: Floats) -> None:
    """Over a narrow range, powers of ten alone would leave the axis all but unlabelled."""
    if len(values) and values.min() >= 1e-4 and values.max() <= 150 * values.min():
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(ticker.NullFormatter())

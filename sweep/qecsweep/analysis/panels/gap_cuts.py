"""The error rate against the cost in attempts, as the cut on the complementary gap rises."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from qecsweep.analysis.families import families
from qecsweep.analysis.gaps import gap_cuts, has_gaps
from qecsweep.analysis.panels.marks import COLOURS, Style, draw_rate, finish, is_logarithmic, label_log_axis
from qecsweep.analysis.selection import records
from qecsweep_kernels.errors import InputError

MARK_EVERY = 10  # decibels


def draw_gap_cuts(ax: Axes, table: pd.DataFrame) -> None:
    table = table[table["custom_counts"].map(has_gaps)]
    if table.empty:
        raise InputError("No point has a histogram of gaps. Run with gaps = true in the config.")
    points = [
        (str(family), point) for family in families(table, None, None) for point in records(family.rows)
    ]
    legend, costs = [], []
    for number, (label, point) in enumerate(points):
        cuts = gap_cuts(point)
        cuts = cuts.head(int((cuts["errors"] > 0).sum()) + 1)  # past the last error, only the bound worsens
        columns = ("attempts_per_kept", "error_rate", "error_rate_low", "error_rate_high")
        cost, rate, low, high = (cuts[name].to_numpy(float) for name in columns)
        marked = np.unique(cuts["cut"] // MARK_EVERY, return_index=True)[1]
        style = Style.numbered(number, number + number // len(COLOURS), 0)
        legend.append((draw_rate(ax, cost, rate, low, high, style, markevery=marked.tolist()), label))
        for index in marked[rate[marked] > 0] if len(points) == 1 else ():
            text, place = f"{cuts['cut'].iloc[index]} dB", (cost[index], rate[index])
            ax.annotate(
                text, place, (4, 3), textcoords="offset points", fontsize="x-small", color=style.colour
            )
        costs.append(cost)
    ax.set_yscale("log")
    if is_logarithmic(np.concatenate(costs)):
        ax.set_xscale("log")
        label_log_axis(ax.xaxis, np.concatenate(costs))
    finish(
        ax,
        f"Attempts per kept shot (a marker at each {MARK_EVERY} dB of cut)",
        "Logical error rate per kept shot",
        legend,
        table,
    )

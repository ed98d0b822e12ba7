"""A ranking: a line for each design, the best on top."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from qecsweep.analysis.compare import Comparison
from qecsweep.analysis.panels.axis import scale_x
from qecsweep.analysis.panels.marks import COLOURS
from qecsweep.analysis.panels.text import literal
from qecsweep.analysis.ranking_table import rank_text, value_text
from qecsweep.analysis.selection import records

RANKING = "ranking"  # the gid of axes whose height follows their lines
MOST_LINES = 200
_LINE_INCHES, _FRAME_INCHES = 0.15, 1.2
_LONGEST_NAME = 48


def draw_ranking(ax: Axes, rows: pd.DataFrame, found: Comparison, title: str) -> None:
    shown = rows.head(MOST_LINES)
    rate, low, high = (shown[f"error_rate{end}"].to_numpy(float) for end in ("", "_low", "_high"))
    places, may_win, seen = np.arange(len(shown)), shown["rank_low"].to_numpy() == 1, rate > 0
    for chosen, colour, label in ((may_win, COLOURS[1], "may be the best"), (~may_win, COLOURS[0], "is not")):
        if chosen.any():
            ax.hlines(places[chosen & seen], low[chosen & seen], high[chosen & seen], color=colour, lw=1.2)
            ax.plot(rate[chosen & seen], places[chosen & seen], "o", color=colour, ms=3.5, label=label)
            ax.plot(high[chosen & ~seen], places[chosen & ~seen], "<", color=colour, mfc="none", ms=5)
    scale_x(ax, np.r_[rate[seen], high])
    names = [_name([value_text(row[name]) for name in found.by]) for row in records(shown)]
    ax.set_gid(RANKING)
    ax.set_yticks(places, names, fontsize=7)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ranks = ax.secondary_yaxis("right")
    ranks.set_ticks(places, [*map(rank_text, records(shown))], fontsize=7)
    ranks.set_ylabel("rank")
    ax.set(xlabel=literal(f"Logical error rate {found.unit}"), ylabel=literal(", ".join(found.by)))
    ax.tick_params(axis="x", labeltop=len(shown) > 40)
    ax.grid(color="0.9", lw=0.5)
    ax.set_axisbelow(True)
    ax.legend(loc="upper right" if len(shown) > 1 else "best", fontsize="x-small", framealpha=0.9)
    more = f"; the best {len(shown)} of {len(rows):,}" * (len(shown) < len(rows))
    ax.set_title(literal(f"{title}{'. ' * bool(title)}Joint 95% intervals{more}"), fontsize="small")


def inches_for(lines: int) -> float:
    return _FRAME_INCHES + _LINE_INCHES * min(lines, MOST_LINES)


def _name(values: list[str]) -> str:
    """On one line, as the next design's is right below."""
    name = ", ".join(values)
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 2]}...{name[-_LONGEST_NAME // 2 :]}"
    return literal(name).replace("\n", " ")

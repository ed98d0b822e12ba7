"""How often detectors fire, over time and over the chip."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qecsweep.analysis.detections import Detections
from qecsweep.analysis.panels.legend import place_legend
from qecsweep.analysis.panels.marks import Style
from qecsweep.analysis.panels.text import literal

_MOST_TRACES = 300  # more would hide their mean


def detection_panels(found: list[Detections]) -> list[Callable[[Axes], None]]:
    """The chips are those of the recordings, if there are any, and share a scale."""
    shown = [own for own in found if own.is_recorded] or found
    chips = [(own.name, _by_place(own)) for own in shown if all(own.places)]
    means = [mean for _, chip in chips for mean in chip]
    scale = min(means, default=0), max(means, default=1)
    return [
        partial(_draw_over_time, found=found),
        *(partial(_draw_chip, name=name, chip=chip, scale=scale) for name, chip in chips),
    ]


def _by_place(own: Detections) -> "pd.Series[float]":
    """The mean over time. A place on a line has the second coordinate 0."""
    x, y = np.array([(*place, 0)[:2] for place in own.places]).T
    return pd.Series(own.fractions).groupby([x, y]).mean()


def _draw_over_time(ax: Axes, found: list[Detections]) -> None:
    legend = []
    for number, own in enumerate(found):
        style, fractions = Style.numbered(number, number, not own.is_recorded), pd.Series(own.fractions)
        traces = fractions.groupby(pd.factorize(pd.Series(own.places))[0])
        for _, trace in traces if own.is_recorded and 1 < len(traces) <= _MOST_TRACES else ():
            ax.plot(own.times[trace.index], trace.to_numpy(), color=style.colour, lw=0.4, alpha=0.3)
        mean = fractions.groupby(own.times).mean()
        (line,) = ax.plot(mean.index, mean.to_numpy(), **style.line(), zorder=3)
        legend.append((line, own.name))
    ax.set(xlabel="Time" if all(own.has_times for own in found) else "Detector", ylabel="Detection fraction")
    ax.set_ylim(0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_title("Thin: each place. Dashed: from the model", loc="right", fontsize="x-small", color="0.4")
    place_legend(ax, legend)


def _draw_chip(ax: Axes, name: str, chip: "pd.Series[float]", scale: tuple[float, float]) -> None:
    x, y = (chip.index.get_level_values(axis) for axis in (0, 1))
    area = min(300, 8000 / len(chip))
    dots = ax.scatter(x, y, area, chip.to_numpy(), vmin=scale[0], vmax=scale[1], edgecolors="0.3", lw=0.4)
    ax.figure.colorbar(dots, ax=ax, label="Mean detection fraction")
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.12)
    ax.set(xlabel="First coordinate", ylabel="Second coordinate")
    ax.set_title(literal(name), fontsize="small")

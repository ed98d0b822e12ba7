"""The fidelity of memories against their rounds, with the fitted decays."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from qecsweep.analysis import rates
from qecsweep.analysis.families import described
from qecsweep.analysis.panels.marks import Style, finish
from qecsweep.analysis.rounds import Study
from qecsweep.analysis.selection import OBSERVABLES, rate_columns
from qecsweep.store.summary import interval_methods

_LEAST = 1e-3  # a fidelity that is shown


def draw_fidelity(ax: Axes, study: Study) -> None:
    """Curves that differ only in their `source` share a colour, and a simulation's is hollow and dashed."""
    experiments: dict[str, int] = {}
    sources, legend = {"recorded": 0}, []
    for curve in study.curves:
        key = {**({study.size: curve.size} if study.size else {}), **curve.key}
        experiment = experiments.setdefault(described({**key, "source": ""}), len(experiments))
        source = sources.setdefault(key.get("source", "recorded"), len(sources))
        style, rounds = Style.numbered(experiment, source, source), curve.rows[study.rounds].to_numpy(float)
        observables = curve.rows[OBSERVABLES].to_numpy(float)
        value, high, low = (
            1 - 2 * rates.per_observable(end, observables) for end in rate_columns(curve.rows)
        )
        marks = {**style.line(), "ls": "", "mfc": "none" if source else style.colour}
        (handle,) = ax.plot(rounds, np.where(value > _LEAST, value, np.nan), **marks)
        ax.vlines(rounds, low.clip(_LEAST), high.clip(_LEAST), color=style.colour, lw=1)
        label = described(key)
        if curve.decay:
            span = np.linspace(rounds[0], rounds[-1])
            ax.plot(
                span, curve.decay.fidelity(span).clip(_LEAST), color=style.colour, ls=style.dashes, lw=1.2
            )
            label += f"{': ' * bool(label)}ε = {curve.decay.per_round.value:.3g}"
        legend.append((handle, label))
    ax.set_yscale("log")
    bottom, top = ax.get_ylim()
    ax.yaxis.set_major_locator(MaxNLocator(6) if top < 10 * bottom else LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:.10g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    finish(ax, study.rounds, "Logical fidelity, 1 - 2P", legend, interval_methods([]))

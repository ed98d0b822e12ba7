"""A ranking of designs with ties.

Invariant: all ranges of ranks and all ratios of one ranking hold together, in 95% of runs. So do all rates.
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from qecsweep.analysis.designs import Names, designs_and_conditions, named_columns
from qecsweep.analysis.families import grouped, without_parameters
from qecsweep.analysis.observables import chosen_rates
from qecsweep.analysis.samples import Samples, samples_of
from qecsweep.analysis.selection import RateUnit, Results, records
from qecsweep.methods.direct import PAIRED
from qecsweep.statistics import comparisons
from qecsweep.statistics.comparisons import Rates
from qecsweep.statistics.intervals import LEVEL, Floats, tail_bounds
from qecsweep_kernels.errors import InputError

MOST_DESIGNS = 5000  # in one ranking, which holds a number for each pair
RESULTS = (
    *("rank", "rank_low", "rank_high", "error_rate", "error_rate_low", "error_rate_high"),
    *("ratio", "ratio_low", "ratio_high", "shots", "paired_shots", "members"),
)
_LEAST_PAIRED = 0.5  # of the shots of the decoder that has fewer. Below this, all shots say more
_ROW = "#row"


@dataclass(frozen=True, slots=True)
class Comparison:
    table: pd.DataFrame  # the conditions, the designs and `RESULTS`
    by: list[str]
    conditions: list[str]
    over: list[str]
    unit: RateUnit
    has_unpaired_decoders: bool


def compare(
    results: Results,
    *,
    by: Names = None,
    over: Names = None,
    where: str | None = None,
    per_round: str | int | None = None,
    per_observable: str | int | None = None,
    observable: str | int | None = None,
    combine: str | None = None,
) -> pd.DataFrame:
    """Rank the designs in a summary or a results folder. The options are those of `qecsweep compare`.

    Gives a row for each design under each condition, the best first. `rank_low` to `rank_high` are the places
    that it may have, and `ratio` is its rate over that of the first.
    """
    return comparison(
        results, by, over, where, RateUnit(per_round, per_observable, observable, combine)
    ).table


def comparison(results: Results, by: Names, over: Names, where: str | None, unit: RateUnit) -> Comparison:
    table = unit.unsaturated(chosen_rates(results, where, unit))
    given, members = named_columns(table, by, "by"), named_columns(table, over, "over")
    if "circuit" not in (*given, *members):
        table = table.assign(circuit=[*map(without_parameters, table["circuit"])])
    for name in (name for name in given if name in members):
        raise InputError(f"{name!r} cannot both tell designs apart and be averaged over. Name it once.")
    designs, conditions = designs_and_conditions(table, given, members)
    if table.duplicated(keys := [*conditions, *designs, *members] or ["circuit"]).any():
        raise InputError(
            f"Several points have the same {', '.join(keys)}. "
            "Choose among them with --where, by point_id or decoder_revision."
        )
    table = table.assign(**{_ROW: np.arange(1, len(table) + 1)})
    samples = samples_of(table, _ROW, _ROW, unit)
    samples = samples[samples.kept > 0]
    if not len(samples.x):
        raise InputError("No point has a kept shot, so there is no rate to compare. Add shots.")
    if len(samples.x) < len(table):
        warnings.warn(f"{len(table) - len(samples.x)} points have no rate, and are left out.", stacklevel=1)
    table = table.iloc[samples.x.astype(int) - 1].assign(**{_ROW: np.arange(len(samples.x))})
    if unit.observable is not None or unit.combine:  # the paired counts are of any error in one circuit
        table = table.drop(columns=PAIRED, errors="ignore")
    rankings, is_unpaired = [], False
    for _, rows in grouped(table, conditions):
        ranking = _of_ensembles(rows, samples, designs, members) if members else _of_points(rows, samples)
        is_unpaired |= designs == ["decoder"] and not members and not ranking["paired_shots"].iloc[1:].all()
        rankings.append(ranking)
    ranked, shown = pd.concat(rankings, ignore_index=True), [*conditions, *designs] or ["circuit"]
    names = {name: name + "_" * (name in RESULTS) for name in shown}
    named = table[shown].iloc[ranked.pop(_ROW)].reset_index(drop=True).rename(columns=names)
    return Comparison(
        pd.concat([named, ranked], axis=1),
        [names[name] for name in shown if name not in conditions],
        [names[name] for name in conditions],
        members,
        unit,
        is_unpaired,
    )


def bounded(samples: Samples, tail: float) -> Rates:
    ends = samples.errors / samples.kept, *tail_bounds(samples.errors, samples.kept, tail)
    return Rates(*(samples.to_unit(np.minimum(end + samples.floor, 1)) for end in ends))


def _of_points(rows: pd.DataFrame, samples: Samples) -> pd.DataFrame:
    own, count = samples[rows[_ROW].to_numpy()], _checked_count(len(rows))
    rates, tail = bounded(own, (1 - LEVEL) / (2 * count)), comparisons.pair_tail(count)
    least = comparisons.least_ratios(bounded(own, tail))
    first, ratio = int(np.lexsort((rates.high, rates.rate))[0]), _ratios(rates)
    paired_shots = np.zeros(count, np.int64)
    for one, other, counts in _pairings(rows):
        wrong = {one: counts["only_own"], other: counts["only_other"]}
        for above, below in ((one, other), (other, one)):
            bound = comparisons.least_paired_ratio(counts["both"], wrong[above], wrong[below], tail)
            least[above, below] = _in_unit(bound, own[np.array([below])])
            if below == first:
                paired_shots[above] = counts["shots"]
                if errors := counts["both"] + wrong[below]:
                    ratio[above] = _in_unit((counts["both"] + wrong[above]) / errors, own[np.array([below])])
    others = {"shots": rows["shots"].to_numpy(), "paired_shots": paired_shots, "members": 1}
    return _ranking(rows[_ROW].to_numpy(), rates, least, ratio, others)


def _in_unit(ratio: float, base: Samples) -> float:
    """A ratio to the base's rate per shot, as one of rates in the unit."""
    rate = base.errors / base.kept
    if not 0 < ratio < np.inf or not rate[0] or not (base.unit.per_round or base.unit.per_observable):
        return ratio
    return float((base.to_unit(np.minimum(ratio * rate, 1)) / base.to_unit(rate))[0])


def _pairings(rows: pd.DataFrame) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Each pair of decoders that kept the same shots, with the counts as the first of them has them."""
    if PAIRED not in rows:
        return
    points = records(rows[["point_id", "shots", PAIRED]])
    stored = {
        place: {each["partner"]: each for each in point[PAIRED]}
        for place, point in enumerate(points)
        if not isinstance(point[PAIRED], float)
    }
    for one, other in combinations(stored, 2):
        counts, fewer = (
            stored[one].get(points[other]["point_id"]),
            min(points[i]["shots"] for i in (one, other)),
        )
        if counts and not counts["split"] and counts["shots"] >= _LEAST_PAIRED * fewer:
            yield one, other, counts


def _of_ensembles(rows: pd.DataFrame, samples: Samples, by: list[str], over: list[str]) -> pd.DataFrame:
    groups = [own.sort_values(over) for _, own in grouped(rows, by, sort=False)]
    if min(map(len, groups)) < 2:
        raise InputError(f"over: Each design needs two or more values of {', '.join(over)} to show a spread.")
    options = re.findall(r"\w+", "".join(re.findall("{.*?}", " ".join(rows["decoder"]))))
    for name in (name for name in over if name in ("decoder", *options)):
        raise InputError(
            f"over: {name} changes the decoder, and decoders are scored on the same shots, so their spread "
            "leaves out the noise of those. Rank them as designs, or choose one with where."
        )
    members = [samples[own[_ROW].to_numpy()] for own in groups]
    rates = [own.to_unit(own.errors / own.kept + own.floor) for own in members]
    # Members with the same shots, as of a design that the device does not change, all gain each error.
    copies = [np.bincount(own.group)[own.group] for own in members]
    quanta = [own.to_unit(np.minimum(1 / own.kept, 0.25)) * n for own, n in zip(members, copies, strict=True)]

    def means(tail: float) -> Rates:
        return Rates(
            *np.array([comparisons.ensemble_mean(*own, tail) for own in zip(rates, quanta, strict=True)]).T
        )

    tail = comparisons.pair_tail(count := _checked_count(len(groups)))
    if all(np.array_equal(own[over].to_numpy(), groups[0][over].to_numpy()) for own in groups):
        least = comparisons.least_ensemble_ratios(np.array(rates), np.array(quanta), tail)
    else:
        least = comparisons.least_ratios(means(tail))
    shown = means((1 - LEVEL) / (2 * count))
    others = {
        "shots": [own["shots"].sum() for own in groups],
        "paired_shots": 0,
        "members": [*map(len, groups)],
    }
    return _ranking(np.array([own[_ROW].iloc[0] for own in groups]), shown, least, _ratios(shown), others)


def _checked_count(count: int) -> int:
    if count > MOST_DESIGNS:
        raise InputError(
            f"There are {count:,} designs, and the limit is {MOST_DESIGNS:,}. Choose with --where."
        )
    return count


def _ratios(rates: Rates) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(rates.rate / rates.rate.min())


def _ranking(rows: Any, rates: Rates, least: Floats, ratio: Floats, others: dict[str, Any]) -> pd.DataFrame:
    order = np.lexsort((rates.high, rates.rate))
    first = order[0]
    least[first, first] = ratio[first] = 1
    with np.errstate(divide="ignore"):
        ratios = ratio, least[:, first], 1 / least[first]
    ranks = 1 + np.searchsorted(rates.rate[order], rates.rate), *comparisons.rank_ranges(least)
    columns = dict(zip(RESULTS, (*ranks, *rates, *ratios), strict=False))
    return pd.DataFrame({_ROW: rows, **columns, **others}).iloc[order]

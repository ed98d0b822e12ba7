"""What `qecsweep learn` says of a model and of the correlations that it lacks."""

from collections.abc import Iterator

import numpy as np

from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.estimators.learning.correlations import FALSE_ALARM, Correlation, Correlations
from qecsweep_kernels.estimators.learning.structure import Structure, place_and_time

_MOST_SHOWN = 12


def rate_rows(structure: Structure, strengths: Floats) -> list[dict[str, str]]:
    rows = []
    for degree in np.unique(structure.degrees):
        given, learned = (
            -np.expm1(-own[structure.degrees == degree]) / 2 for own in (structure.strengths, strengths)
        )
        rows.append(
            {
                "detectors flipped": str(degree),
                "errors": f"{len(given):,}",
                "mean rate given": f"{given.mean():.3g}",
                "learned": f"{learned.mean():.3g}",
            }
        )
    return rows


def correlation_rows(structure: Structure, found: Correlations) -> list[dict[str, str]]:
    """Pairs that differ only by a shift in time share a row."""
    groups: dict[tuple[str, ...], list[Correlation]] = {}
    for pair in found.missing:
        (here, then), (there, now) = (
            place_and_time(structure.coordinates[d]) for d in (pair.first, pair.second)
        )
        key = (_place(here), _place(there), f"{now - then:g}")
        groups.setdefault(key if here and there else (f"D{pair.first}", f"D{pair.second}", ""), []).append(
            pair
        )
    return [
        {
            **dict(zip(("from", "to", "time apart"), key, strict=True)),
            "pairs": str(len(pairs)),
            "strongest": f"D{pairs[0].first} D{pairs[0].second}",
            "its rate": f"{pairs[0].chance:.2g}",
            "sigmas": f"{pairs[0].sigmas:.0f}",
        }
        for key, pairs in list(groups.items())[:_MOST_SHOWN]
    ]


def verdict(found: Correlations) -> Iterator[str]:
    near = f", and whose numbers differ by at most {found.reach:,}" if found.reach else ""
    yield (
        f"Of {found.tested:,} pairs of detectors that share no error{near}, {len(found.missing):,} fire "
        f"together too often. Chance alone would name any in at most {FALSE_ALARM:.0%} of experiments."
    )
    if found.missing:
        yield "One place at several times suggests leakage, and two places at once crosstalk. The strongest:"


def correlations_csv(found: Correlations) -> str:
    lines = (f"{pair.first},{pair.second},{pair.chance:.4g},{pair.sigmas:.1f}\n" for pair in found.missing)
    return "".join(["first,second,probability,sigmas\n", *lines])


def _place(coordinates: tuple[float, ...]) -> str:
    return f"({', '.join(f'{value:g}' for value in coordinates)})"

import math
import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qecsweep.cli.options import Folder, Size, Where
from qecsweep_kernels.errors import InputError

if TYPE_CHECKING:
    from qecsweep.analysis.budget import Budgets, ReplayedShot, StratumBudget

MOST_PLACES = 4  # of one fault


def command(
    folder: Folder,
    where: Where = None,
    size: Size = None,
    lines: Annotated[int, typer.Option(min=0, help="How many of the circuit's lines to list.")] = 10,
    stratum: Annotated[int | None, typer.Option(help="The number of faults of the shot to replay.")] = None,
    shot: Annotated[int | None, typer.Option(help="List the faults of the shot with this index.")] = None,
) -> None:
    """Give error budgets, by faults, lines and kinds of noise, or the faults of one shot."""
    from qecsweep.analysis.noise_budget import SUPPRESSION, budget_table, budgeted_points
    from qecsweep.analysis.selection import records
    from qecsweep.methods.registry import METHODS
    from qecsweep.noise.kinds import UNTAGGED
    from qecsweep.store.display import print_text

    table, variants, budgets = budgeted_points(folder, where)
    points = records(table)
    if (stratum is None) != (shot is None):
        raise InputError("A shot is named by both --stratum and --shot.")
    if shot is not None and len(points) > 1:
        raise InputError(f"A shot is of one point, but there are {len(points)}. Choose one with --where.")
    kinds = records(budget_table(table, variants, budgets, size)) if shot is None else []
    for point in points:
        print_text(_heading(point, table))
        own = budgets if METHODS[point["method"]].has_error_budget else None
        if stratum is None or shot is None:
            if own:
                _print_budget(own, point["point_id"], lines)
            _print_kinds([row for row in kinds if row["point_id"] == point["point_id"]])
        elif own is None:
            raise InputError('Only a stratified shot can be replayed. Run with method = "stratified".')
        else:
            for replayed in own.shots(point["point_id"], stratum, shot):
                print_text(*_shot(replayed))
        print()
    for label, same in groupby((row for row in kinds if row["of"] == SUPPRESSION), lambda row: row["label"]):
        print_text(f"{label}: the budget of {SUPPRESSION}")
        _print_kinds([*same])
        print()
    if any(METHODS[point["method"]].has_error_budget for point in points):
        print_text(
            "Lines are those of the circuit's file or, for a generator or a .dem, of `qecsweep circuit`."
        )
    if {row["kind"] for row in kinds} == {UNTAGGED}:
        print_text("A .dem has kinds of noise only where its errors have tags, as in error[gates](0.001) D0.")


def _print_kinds(rows: list[dict[str, Any]]) -> None:
    from qecsweep.store.display import print_table

    share, slope = (
        "{share:.1%} ({share_low:.1%} to {share_high:.1%})",
        "{slope:.3f} ({slope_low:.3f} to {slope_high:.3f})",
    )
    cells = [
        {
            "kind of noise": row["kind"],
            "share (95%)": "unclear" if math.isnan(row["share"]) else share.format(**row),
            "log-log slope (95%)": slope.format(**row),
        }
        for row in rows
    ]
    if cells:
        print_table(cells, keys=1)


def _heading(point: dict[str, Any], table: Any) -> str:
    import pandas as pd

    from qecsweep.columns import parameter_columns
    from qecsweep.points.point import Label
    from qecsweep.store.display import interval_text, rate_text

    parameters = {name: point[name] for name in parameter_columns(table) if pd.notna(point[name])}
    interval = interval_text(point["error_rate_low"], point["error_rate_high"])
    label = Label(point["circuit"], parameters, point["decoder"])
    return f"{label}: {rate_text(point['error_rate'])} errors per kept shot, 95% interval {interval}"


def _print_budget(budgets: "Budgets", point_id: str, lines: int) -> None:
    from qecsweep.store.display import print_table, print_text

    strata = budgets.strata(point_id)
    print_text(_fewest(strata))
    print_table([_stratum_cells(stratum) for stratum in strata], keys=1)
    if sources := budgets.lines(point_id)[:lines] if lines else ():
        cells = [
            {"line": str(s.line), "share": f"{s.share:.1%}", "instruction": textwrap.shorten(s.text, 60)}
            for s in sources
        ]
        print_table(cells, keys=1)


def _fewest(strata: list["StratumBudget"]) -> str:
    fewest = next((stratum.faults for stratum in strata if stratum.share), None)
    if fewest is None:
        return "No error was seen."
    is_proven = sum(stratum.shots is None for stratum in strata if stratum.faults < fewest) == fewest
    return f"Fewest faults seen to cause an error: {fewest}." + " No fewer can." * (is_proven and fewest > 0)


def _stratum_cells(stratum: "StratumBudget") -> dict[str, str]:
    return {
        "faults": str(stratum.faults),
        "chance": f"{stratum.chance:.3g}",
        "shots": "enumerated" if stratum.shots is None else f"{stratum.shots:,}",
        "errors": "" if stratum.shots is None else f"{stratum.errors:,}",
        "share": f"{stratum.share:.1%}",
        "a failing shot": "" if stratum.example is None else str(stratum.example),
    }


def _shot(shot: "ReplayedShot") -> Iterator[str]:
    if shot.faults is None:
        yield f"Seed {shot.seed}: post-selection discards this shot, so its faults were not all drawn."
        return
    if shot.outputs is None:
        yield "An enumerated set of faults that can cause an error."
    else:
        flipped = [f"D{index}" for index in shot.outputs.detectors[0].nonzero()[0]]
        flipped += [f"L{index}" for index in shot.outputs.observables[0].nonzero()[0]]
        yield f"Seed {shot.seed}: the shot flips {' '.join(flipped) or 'nothing'}, before any decoding."
    for number, places in enumerate(shot.faults, start=1):
        yield f"Fault {number}" + f", at any of {len(places)} places with the same effect" * (len(places) > 1)
        for place in places[:MOST_PLACES]:
            yield f"  line {place.line}: {textwrap.shorten(place.text, 200)} ({place.share:.0%})"

import json
import textwrap
from typing import Annotated, Any

import typer

from qecsweep.cli.options import (
    Folder,
    PerObservable,
    PerRound,
    Size,
    TableFile,
    Where,
    X,
    output_format,
    write_output,
)

POOR_FIT = 4  # chi-squared per degree of freedom
WIDTH = 79
MOST_EMPTY = 3  # families without a fit that are named one by one

Observable = Annotated[
    str | None, typer.Option(metavar="INDEX", help="Take the measured rate of this observable, or of 'each'.")
]
Combine = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Join the X and Z memories that differ in this parameter into one rate."
    ),
]
Target = Annotated[float, typer.Option(help="The error rate for which to give the distance and qubits.")]
Qubits = Annotated[
    str | None,
    typer.Option(help="The qubits at a size, such as '2 * d * d - 1'. Default: from the circuits."),
]
Rounds = Annotated[
    str | None, typer.Option(metavar="NAME", help="Fit the error per round over this parameter, the rounds.")
]
Over = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="Average the errors per round over these. Default: basis,b,patch."),
]


def command(
    folder: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object per family.")] = False,
    x: X = None,
    size: Size = None,
    where: Where = None,
    per_round: PerRound = None,
    per_observable: PerObservable = None,
    observable: Observable = None,
    combine: Combine = None,
    target: Target = 1e-12,
    qubits: Qubits = None,
    rounds: Rounds = None,
    over: Over = None,
    out: TableFile = None,
) -> None:
    """Fit thresholds, errors per round, suppression factors, and the distance and qubits for a target."""
    from qecsweep.analysis.fit import fit
    from qecsweep.analysis.fit_table import fit_frame, fit_rows
    from qecsweep.analysis.table_formats import TABLE_FORMATS, table_text

    form = output_format(out, TABLE_FORMATS) if out else ""
    results = fit(
        folder,
        x=x,
        size=size,
        where=where,
        per_round=per_round,
        per_observable=per_observable,
        observable=observable,
        combine=combine,
        target=target,
        qubits=qubits,
        rounds=rounds,
        over=over,
    )
    if out:
        frame = fit_frame(results)
        write_output(out, table_text(form, fit_rows(frame), frame).encode())
    if as_json:
        print(json.dumps(results, indent=2))
        return
    # Designs of one size have nothing to fit, and would each say so.
    empty = [result for result in results if "curves" not in result and fit_frame([result]).empty]
    if len(empty) > MOST_EMPTY:
        results = [result for result in results if result not in empty]
        _say(f"{len(empty)} families give no fit.", *dict.fromkeys(result["note"] for result in empty))
        _say("`qecsweep compare` ranks designs.")
    for number, result in enumerate(results):
        print(end="\n" * bool(number or len(empty) > MOST_EMPTY))
        (_print_rounds if "curves" in result else print_report)(result)


def print_report(result: dict[str, Any]) -> None:
    from qecsweep.analysis.families import described
    from qecsweep.store.display import print_table

    sampling = f"From {result['sampling']} estimates." * (result["sampling"] != "direct")
    _say(described(result["family"]), sampling, *_threshold(result), result["note"])
    _say(*_pseudo_thresholds(result))
    if not (footprint := result["footprint"]):
        return
    _say(
        "The fall in the rate {rate} from {size} to {size} + 2, and what a rate of {target:g} needs, "
        "with 95% intervals:".format(**result)
    )
    factors = {row["x"]: row for row in result["suppression"]}
    print_table([_cells(result, row, factors.get(row["x"])) for row in footprint], keys=1)
    notes: dict[str, list[str]] = {}
    for row in footprint:
        notes.setdefault(row["note"], []).append(f"{row['x']:g}")
    if any(row["distance"] and row["extrapolated"] for row in footprint):
        _say("* Extrapolated past the largest size with errors, as if the factor stayed the same.")
    _say(*(f"At {result['x']} = {', '.join(places)}: {note}." for note, places in notes.items() if note))
    if any(row["distance_high"] and not row["qubits_high"] for row in footprint):
        _say("The results do not tell the qubits at such sizes. Give them with --qubits.")


def _print_rounds(result: dict[str, Any]) -> None:
    from qecsweep.analysis.families import described
    from qecsweep.store.display import print_table

    def estimate(row: dict[str, Any], name: str) -> str:
        value, low, high = (row[name + end] for end in ("", "_low", "_high"))
        ends = f"above {low or 0:.4g}" if high is None else f"{low:.4g} to {high:.4g}"
        return "" if value is None else f"{value:.4g} ({ends})"

    def cells(row: dict[str, Any], keys: dict[str, Any]) -> dict[str, str]:
        return {
            result["size"] or "size": "" if row["size"] is None else f"{row['size']:g}",
            **{name: str(keys.get(name, "")) for name in result["over"]},
            "error per round": estimate(row, "error_per_round") or "none",
            "fidelity at 0 rounds": estimate(row, "amplitude") if "amplitude" in row else "",
        }

    _say(
        described(result["family"]), f"From the fidelity's decay over {result['rounds']}, with 95% intervals:"
    )
    rows = [cells(curve, curve["key"]) for curve in result["curves"]]
    rows += [
        cells(mean, dict.fromkeys(result["over"], "mean")) for mean in result["sizes"] if mean["curves"] > 1
    ]
    print_table(rows, keys=1 + len(result["over"]))
    if result["factor"] is not None:
        _say(
            f"Suppression factor from {result['size']} to {result['size']} + 2: {estimate(result, 'factor')}."
        )
    for step in result["steps"] if len(result["steps"]) > 1 else ():
        _say(f"Between {step['from']:g} and {step['to']:g}: {estimate(step, 'factor')}.")
    _say(result["note"])


def _say(*paragraphs: str) -> None:
    from qecsweep.store.display import printable

    for paragraph in filter(None, paragraphs):
        print(textwrap.fill(printable(paragraph), WIDTH, break_long_words=False, break_on_hyphens=False))


def _cells(result: dict[str, Any], row: dict[str, Any], factor: dict[str, Any] | None) -> dict[str, str]:
    def estimate(name: str) -> str:
        value, low, high = (row[name + end] for end in ("", "_low", "_high"))
        if None in (value, low, high):
            return f"at most {high:,}" if high else ""
        return f"{value:,}{'*' * row['extrapolated']} ({low:,} to {high:,})"

    return {
        result["x"]: f"{row['x']:g}",
        "suppression factor": "{factor:.3g} ({low:.3g} to {high:.3g})".format(**factor) if factor else "",
        f"{result['size']} needed": estimate("distance") or "none",
        "qubits needed": estimate("qubits"),
    }


def _pseudo_thresholds(result: dict[str, Any]) -> list[str]:
    def end(value: float | None) -> str:
        return "past the grid" if value is None else f"{value:.3g}"

    return [
        f"Pseudo-threshold {result['rate']} at {result['size']} = {row['size']:g}: "
        f"p = {row['threshold']:.3g} ({end(row['low'])} to {end(row['high'])})."
        for row in result["pseudo_thresholds"]
    ]


def _threshold(result: dict[str, Any]) -> list[str]:
    if result["threshold"] is None:
        return []
    lines = ["Threshold of the rate {rate}: {x} = {threshold:.4g} ({low:.4g} to {high:.4g})."]
    if result["nu"] is not None and not result["add"]:
        lines.append("These sizes cross from {crossing_low:.4g} to {crossing_high:.4g}, with nu = {nu:.2f}.")
        lines.append("Method, on {points} points: {method}.")
        if (result["chi2_per_dof"] or 0) > POOR_FIT:
            lines.append(
                "The scaling law fits poorly (reduced chi-squared {chi2_per_dof:.3g}), which widens the "
                "interval. Add strengths near the crossing, or leave out the smallest size with --where."
            )
    return [line.format(**result) for line in lines]

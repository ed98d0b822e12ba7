import json
from typing import Annotated, Any

import typer

from qecsweep.cli.options import Folder, PerObservable, PerRound, Size, Where, X

POOR_FIT = 4  # chi-squared per degree of freedom


def command(
    folder: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object per family.")] = False,
    x: X = None,
    size: Size = None,
    where: Where = None,
    per_round: PerRound = None,
    per_observable: PerObservable = None,
    target: Annotated[float, typer.Option(help="The error rate for which to give the distance.")] = 1e-12,
) -> None:
    """Fit thresholds, suppression factors and the distances for a target rate."""
    from qecsweep.analysis.fit import fit

    results = fit(
        folder, x=x, size=size, where=where, per_round=per_round, per_observable=per_observable, target=target
    )
    print(json.dumps(results, indent=2) if as_json else "\n\n".join(map(_report, results)))


def _report(result: dict[str, Any]) -> str:
    from qecsweep.analysis.families import described
    from qecsweep.store.display import printable

    stratified = "From stratified estimates." * (result["sampling"] == "stratified")
    lines = [described(result["family"]), stratified, result["note"] or _threshold(result)]
    if result["suppression"]:
        size = result["size"]
        lines.append(
            f"Suppression of the rate {result['rate']} from {size} to {size} + 2, with its 95% interval:"
        )
        lines.append(f"{result['x']:>12}  {'factor':>8}  {'interval':<20}  {size} for {result['target']:g}")
    for row in result["suppression"]:
        interval = f"{row['low']:.3g} to {row['high']:.3g}"
        lines.append(f"{row['x']:>12g}  {row['factor']:>8.3g}  {interval:<20}  {row['distance'] or 'none'}")
    return "\n".join(printable(line) for text in lines for line in text.splitlines())


def _threshold(result: dict[str, Any]) -> str:
    text = (
        "Threshold of the rate {rate}: {x} = {threshold:.4g} ({low:.4g} to {high:.4g}), "
        "nu = {nu:.2f}, from {points} points.\nMethod: {method}."
    ).format(**result)
    if result["chi2_per_dof"] is None:
        text += "\nToo few points lie near the crossing to test the scaling law. Add some."
    elif result["chi2_per_dof"] > POOR_FIT:
        text += (
            f"\nThe scaling law fits poorly (reduced chi-squared {result['chi2_per_dof']:.3g}). "
            "The crossing may drift with size: try --where without the smallest."
        )
    return text

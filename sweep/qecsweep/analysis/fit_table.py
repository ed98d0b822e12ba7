"""The results of `fit` as one table, with a row for each estimate."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from qecsweep.analysis.families import described
from qecsweep.analysis.selection import records

_COLUMNS = ("family", "quantity", "at", "value", "low", "high", "note")


def fit_frame(results: Sequence[dict[str, Any]]) -> pd.DataFrame:
    rows = [(described(result["family"]), *row) for result in results for row in _estimates(result)]
    return pd.DataFrame(rows, columns=[*_COLUMNS])


def fit_rows(frame: pd.DataFrame) -> list[dict[str, str]]:
    def number(value: Any) -> str:
        return "?" if pd.isna(value) else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"

    return [
        {
            **{name: row[name] for name in _COLUMNS[:3]},
            "value": number(row["value"]),
            "95% interval": f"[{number(row['low'])}, {number(row['high'])}]",
            "note": row["note"],
        }
        for row in records(frame)
    ]


def _estimates(result: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    if "curves" in result:
        yield from _over_rounds(result)
        return
    x, size, rate = result["x"], result["size"], result["rate"]
    if result["threshold"] is not None:
        yield (
            f"threshold in {x}, {rate}",
            "",
            result["threshold"],
            result["low"],
            result["high"],
            result["note"],
        )
    for row in result["pseudo_thresholds"]:
        yield (
            f"pseudo-threshold, {rate}",
            f"{size} = {row['size']:g}",
            row["threshold"],
            row["low"],
            row["high"],
            "",
        )
    for row in result["suppression"]:
        yield f"suppression factor, {rate}", f"{x} = {row['x']:g}", row["factor"], row["low"], row["high"], ""
    for name, title in (("distance", size), ("qubits", "qubits")):
        for row in (row for row in result["footprint"] if row[f"{name}_high"]):
            note = "; ".join(filter(None, ["extrapolated" * row["extrapolated"], row["note"]]))
            ends = (row[name + end] for end in ("", "_low", "_high"))
            yield f"{title} for {result['target']:g} {rate}", f"{x} = {row['x']:g}", *ends, note


def _over_rounds(result: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    def row(
        quantity: str, key: dict[str, Any], own: dict[str, Any], name: str, note: str = ""
    ) -> tuple[Any, ...]:
        size = {} if own.get("size") is None or own is result else {result["size"]: own["size"]}
        return quantity, described(size | key), *(own[name + end] for end in ("", "_low", "_high")), note

    for curve in result["curves"]:
        yield row("error per round", curve["key"], curve, "error_per_round")
    for mean in (mean for mean in result["sizes"] if mean["curves"] > 1):
        yield row(f"error per round, mean over {', '.join(result['over'])}", {}, mean, "error_per_round")
    if result["factor"] is not None:
        yield row("suppression factor, per round", {}, result, "factor", result["note"])

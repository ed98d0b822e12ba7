"""A comparison as rows of text, with the sentences that say how to read them."""

import math
from typing import Any

import pandas as pd

from qecsweep.analysis.compare import Comparison
from qecsweep.analysis.selection import records
from qecsweep.store.display import interval_text, rate_text


def ranking_rows(found: Comparison) -> list[dict[str, str]]:
    return [
        {
            **{name: value_text(row[name]) for name in (*found.conditions, *found.by)},
            "rank": rank_text(row),
            "error rate": rate_text(row["error_rate"], row["error_rate_high"]),
            "joint 95% interval": interval_text(row["error_rate_low"], row["error_rate_high"]),
            "times the first": _ratio_text(row),
            "shots": f"{row['shots']:,}",
            "paired shots": f"{row['paired_shots']:,}" if row["paired_shots"] else "",
            "members": str(row["members"]) if found.over else "",
        }
        for row in records(found.table)
    ]


def ranking_notes(found: Comparison) -> list[str]:
    notes = [
        f"Rates are {found.unit}. A rank is the range of places that a design may have, so all that "
        "start at 1 may be the best. In one ranking all ranks and ratios hold together with 95% confidence, "
        "as do all rates."
    ]
    if found.over:
        notes.append(
            f"Each rate is a mean over {', '.join(found.over)}, and its interval includes that spread."
        )
    if found.has_unpaired_decoders:
        notes.append(
            "Some decoders are not compared shot by shot, which would be sharper. "
            "That needs `paired = true` in the config, and decoders that discard nothing."
        )
    return notes


def rank_text(row: dict[str, Any]) -> str:
    low, high = row["rank_low"], row["rank_high"]
    return str(low) if low == high else f"{low} to {high}"


def value_text(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else str(value)


def _ratio_text(row: dict[str, Any]) -> str:
    ratio, low, high = row["ratio"], row["ratio_low"], row["ratio_high"]
    if low == high == 1:
        return "1"
    if not math.isfinite(ratio):
        return f"above {low:.3g}" if low else "-"
    return f"{ratio:.3g} {interval_text(low, high)}"

"""The summary as text for a terminal or a log. Users' text is never read as markup or escape codes."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qecsweep.columns import parameter_columns
from qecsweep.store.summary import interval_methods

_HANDED_OVER = "handed_to_pymatching"
_MAX_WIDTH = 10_000


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def count_text(count: float) -> str:
    return f"{count:,.0f}" if count < 1e6 else f"{count:.3g}"


def rate_text(rate: float) -> str:
    return "-" if math.isnan(rate) else f"{rate:.3g}"


def interval_text(low: float, high: float) -> str:
    return f"[{low:.3g}, {high:.3g}]"


def text_table(rows: list[dict[str, str]]) -> Table:
    """A column that is empty in every row is left out."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    headings = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(row[heading])) for heading in headings))
    return table


def print_summary(summary: pd.DataFrame) -> None:
    parameters = parameter_columns(summary)
    rows = [_cells(row, parameters) for row in summary.to_dict("records")]
    # Long lines are left to the terminal: folding inside a column would break numbers apart.
    console = Console(width=_MAX_WIDTH, highlight=False)
    console.print(text_table(rows))
    console.print(f"Error rates are per kept shot. Intervals are {interval_methods(summary['method'])}.")


def _cells(row: Mapping[Any, Any], parameters: list[str]) -> dict[str, str]:
    handed_over = row["custom_counts"].get(_HANDED_OVER)
    is_stratified = row["method"] == "stratified"
    states = [] if row["complete"] else ["incomplete"]
    return {
        "circuit": row["circuit"] or row["point_id"],
        "decoder": "" if row["decoder"] == "none" else row["decoder"],
        **{name: _parameter_text(row[name]) for name in parameters},
        "shots": f"{row['shots']:,}",
        "stratified, effective shots": count_text(row["effective_shots"]) if is_stratified else "",
        "discard rate": rate_text(row["discard_rate"]),
        "errors": "" if is_stratified else f"{row['errors']:,}",
        "error rate": rate_text(row["error_rate"]),
        "95% interval": interval_text(row["error_rate_low"], row["error_rate_high"]),
        "EXP_VAL means": _exp_val_text(row),
        "handed to PyMatching": rate_text(handed_over / row["shots"]) if handed_over else "",
        "seconds": f"{row['seconds']:.1f}",
        "point state": ", ".join(states if row["in_config"] else [*states, "not in the last config"]),
    }


def _parameter_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _exp_val_text(row: Mapping[Any, Any]) -> str:
    pairs = list(zip(row.get("exp_val_mean", ()), row.get("exp_val_stderr", ()), strict=True))
    shown = [f"{mean:.6g} +- {error:.2g}" for mean, error in pairs[:3]]
    return ", ".join(shown if len(pairs) <= 3 else [*shown, "..."])

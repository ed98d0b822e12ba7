"""The summary as text for a terminal or a log. Users' text is never read as markup or escape codes."""

import math
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qecsweep.columns import parameter_columns
from qecsweep.methods.registry import METHODS
from qecsweep.statistics.intervals import exact_interval
from qecsweep.store.summary import interval_methods
from qecsweep_kernels.estimators.scoring.scorer import COMBINATION

_MAX_WIDTH = 10_000  # of what goes to a file or a pipe, where a row stays one line
_LISTED = 3  # values of a list that a cell shows


def printable(text: object) -> str:
    shown = str(text)
    return shown if shown.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)


def count_text(count: float) -> str:
    return f"{count:,.0f}" if count < 1e6 else f"{count:.3g}"


def rate_text(rate: float, high: float = 1.0) -> str:
    """With the upper end of its interval, a rate that rests on no sampled error is shown as that bound."""
    if not rate > 0 and 0 < high < 1:
        return f"<{high:.3g}"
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
    print_table(summary_rows(summary), keys=2 + len(parameter_columns(summary)))
    print_text(summary_note(summary))


def summary_rows(summary: pd.DataFrame) -> list[dict[str, str]]:
    parameters = parameter_columns(summary)
    return [_cells(row, parameters) for row in summary.to_dict("records")]


def summary_note(summary: pd.DataFrame) -> str:
    return f"Error rates are per kept shot. Intervals are {interval_methods(summary['method'])}."


def print_table(rows: list[dict[str, str]], keys: int) -> None:
    """So that it fits the terminal with no number broken. The first `keys` columns say what a row is.

    Where it is too wide, what all rows share moves to a line above it, unless only keys would be left. Then
    it is cut into blocks of columns, each led by the other keys, or by a row number where those are wide.
    """
    width = _terminal_width()
    names = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    leading = [name for name in names if name in list(rows[0])[:keys]]
    blocks = [names]
    if _width_of(rows, names) > width:
        shared = [name for name in names if len({row[name] for row in rows}) == 1]
        if set(names) <= {*shared, *leading}:
            shared = [name for name in shared if name in leading]
        print_text(", ".join(f"{name}: {rows[0][name]}" for name in shared))
        leading, names = ([name for name in group if name not in shared] for group in (leading, names))
        if _width_of(rows, names) > width and _width_of(rows, leading) > width / 2:
            rows, leading = [{**row, "#": str(n)} for n, row in enumerate(rows, 1)], ["#"]
        blocks = list(_blocks(rows, leading, [name for name in names if name not in leading], width))
    console = Console(width=width, highlight=False)
    for number, block in enumerate(blocks):
        console.line(bool(number))
        console.print(text_table([{name: row[name] for name in block} for row in rows]))


def _blocks(
    rows: list[dict[str, str]], leading: list[str], others: list[str], width: int
) -> Iterator[list[str]]:
    block: list[str] = []
    for name in others:
        if block and _width_of(rows, [*leading, *block, name]) > width:
            yield leading + block
            block = []
        block.append(name)
    yield leading + block


def _width_of(rows: list[dict[str, str]], names: list[str]) -> int:
    cells = ([name, *(row[name] for row in rows)] for name in names)
    return sum(max(cell_len(printable(text)) for text in column) + 2 for column in cells) - 2


def _terminal_width() -> int:
    return shutil.get_terminal_size((_MAX_WIDTH, 0)).columns


def print_text(*paragraphs: str) -> None:
    """Wrapped to the terminal."""
    for text in paragraphs:
        for line in textwrap.wrap(printable(text), _terminal_width(), break_on_hyphens=False):
            print(line)


def point_cells(circuit: str, decoder: str, parameters: Mapping[str, Any]) -> dict[str, str]:
    """The keys of a table with a row for each point."""
    values = {name: _parameter_text(value) for name, value in parameters.items()}
    return {"circuit": circuit, "decoder": "" if decoder == "none" else decoder, **values}


def _cells(row: Mapping[Any, Any], parameters: list[str]) -> dict[str, str]:
    unsolved = row["custom_counts"].get("unsolved")
    method = METHODS[row["method"]]
    remark = method.remark(row)
    states = [] if row["complete"] else ["incomplete"]
    return {
        **point_cells(
            row["circuit"] or row["point_id"], row["decoder"], {name: row[name] for name in parameters}
        ),
        "shots": f"{row['shots']:,}",
        **{other.remark_heading: "" for other in METHODS.values()},
        method.remark_heading: remark if isinstance(remark, str) else count_text(remark),
        "discard rate": rate_text(row["discard_rate"]),
        "errors": f"{row['errors']:,}" if method.counts_give_rates else "",
        "error rate": rate_text(row["error_rate"], row["error_rate_high"]),
        "95% interval": interval_text(row["error_rate_low"], row["error_rate_high"]),
        "by observable": _observables_text(row),
        "wrong together": _combinations_text(row),
        "EXP_VAL means": _exp_val_text(row),
        "unsolved": f"{unsolved:,}" if unsolved and method.counts_give_rates else "",
        "handed on": _stages_text(row),
        "revision": _revisions_text(row),
        "seconds": f"{row['seconds']:.1f}",
        "point state": ", ".join(states if row["in_config"] else [*states, "not in the last config"]),
    }


def _stages_text(row: Mapping[Any, Any]) -> str:
    """The later stages of a decoder that got shots, each with its share of them."""
    handed = sorted(
        (-count, name[3:]) for name, count in row["custom_counts"].items() if name.startswith("to ")
    )
    return ", ".join(
        f"{name}: {-100 * count / row['shots']:.2g}%".replace("1e+02", "100") for count, name in handed
    )


def _combinations_text(row: Mapping[Any, Any]) -> str:
    """The commonest, with their counts."""
    counts = Counter({key: n for key, n in row["custom_counts"].items() if key.startswith(COMBINATION)})
    shown = [f"{key.removeprefix(COMBINATION)}: {count:,}" for key, count in counts.most_common(_LISTED)]
    return ", ".join(shown + ["..."] * (len(counts) > _LISTED))


def _revisions_text(row: Mapping[Any, Any]) -> str:
    """A first revision of a method goes without saying."""
    decoder, method = row["decoder_revision"], row["method_revision"]
    texts = [] if row["decoder"] in ("", "none") else ["none" if pd.isna(decoder) else str(decoder)]
    return ", ".join([*texts, *[f"{row['method']} {method}"] * (method > 1)])


def _parameter_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _exp_val_text(row: Mapping[Any, Any]) -> str:
    pairs = list(zip(row.get("exp_val_mean", ()), row.get("exp_val_stderr", ()), strict=True))
    shown = [f"{mean:.6g} +- {error:.2g}" for mean, error in pairs[:_LISTED]]
    return ", ".join(shown if len(pairs) <= _LISTED else [*shown, "..."])


def _observables_text(row: Mapping[Any, Any]) -> str:
    counts = row["observable_errors"]
    if counts is None or len(counts) < 2 or not (kept := row["shots"] - row["discards"]):
        return ""
    texts = [
        rate_text(count / kept, float(exact_interval(count, kept)[1]) if not count else 1)
        for count in (counts if len(counts) <= _LISTED else (min(counts), max(counts)))
    ]
    return (", " if len(counts) <= _LISTED else " to ").join(texts)

"""Tables as CSV, Markdown, LaTeX and HTML. In each, users' text is never markup or a formula."""

import html
import re
from collections.abc import Callable, Sequence

import pandas as pd

from qecsweep.store.display import printable

TABLE_FORMATS = ("csv", "md", "tex")
# A spreadsheet runs a cell that opens like this, unless an apostrophe stands before it.
FORMULA = re.compile(r"'*\s*[=+\-@]")

Rows = Sequence[dict[str, str]]

_POWER = re.compile(r"(?<![\w.])(\d(?:\.\d+)?)e([-+])0*(\d+)(?![\w.])")
_NUMBERS = re.compile(r"(?:[\d.,<\[\]() ]|e[-+]|to|above)+")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*-`'"},  # after \\ they would be its options, or form ligatures
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def table_text(form: str, rows: Rows, frame: pd.DataFrame, notes: Sequence[str] = ()) -> str:
    """CSV gets the `frame` with all its digits, and the others the `rows` as a terminal shows them."""
    return _csv(frame) if form == "csv" else {"md": _markdown, "tex": _latex}[form](rows, notes)


def inert(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def html_table(rows: Rows) -> str:
    head, *body = _cells(rows, html.escape)
    headings = "".join(f"<th>{cell}</th>" for cell in head)
    lines = ["".join(f"<td>{cell}</td>" for cell in row) for row in body]
    return (
        f"<div class=table><table><thead><tr>{headings}</tr></thead><tbody>"
        + "\n".join(f"<tr>{line}</tr>" for line in lines)
        + "</tbody></table></div>"
    )


def _cells(rows: Rows, escaped: Callable[[str], str]) -> list[list[str]]:
    """The headings, then each row. A column that is empty in every row is left out."""
    names = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    texts = [names, *([row[name] for name in names] for row in rows)]
    return [[escaped(printable(cell)) for cell in row] for row in texts]


def _csv(frame: pd.DataFrame) -> str:
    def cell(value: object) -> object:
        if isinstance(value, str):
            return inert(value)
        return (
            str(listed())
            if (listed := getattr(value, "tolist", None)) and hasattr(value, "__len__")
            else value
        )

    texts = {
        str(name): frame[name].astype(object).map(cell) for name in frame if frame[name].dtype.kind == "O"
    }
    return frame.assign(**texts).rename(columns=inert).to_csv(index=False)


def _markdown(rows: Rows, notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        # A colon, an at sign or the dot after www would make a link of a bare address.
        return re.sub(r"[\\`*_\[\]<>|&~$#!:@]|(?<=www)\.", lambda mark: f"\\{mark[0]}", text)

    head, *body = _cells(rows, escaped)
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body)]
    return "\n\n".join(["\n".join(lines), *(escaped(printable(note)) for note in notes)]) + "\n"


def _latex(rows: Rows, notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        if not _NUMBERS.fullmatch(text):
            return "".join(_LATEX.get(mark, mark) for mark in text)
        text = re.sub(r"[<\[\]]", lambda mark: _LATEX[mark[0]], text)
        return _POWER.sub(lambda power: rf"${power[1]}\times10^{{{power[2].strip('+')}{power[3]}}}$", text)

    cells = _cells(rows, escaped)
    head, *body = [" & ".join(row) + r" \\" for row in cells]
    lines = [rf"\begin{{tabular}}{{{'l' * len(cells[0])}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*(f"% {printable(note)}" for note in notes), *lines, r"\end{tabular}", ""])

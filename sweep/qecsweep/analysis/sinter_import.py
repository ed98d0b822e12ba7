"""Reading sinter's CSV, also after a spreadsheet has saved it. A count is never changed."""

import csv
import hashlib
import io
import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from qecsweep.analysis.sinter_export import EXPORTED_ID
from qecsweep.analysis.sinter_metadata import facts_of, label_of
from qecsweep.analysis.table_formats import FORMULA
from qecsweep.inputs import values
from qecsweep.inputs.files import read_text
from qecsweep.points.point import Label
from qecsweep.store.merging import ImportedCounts
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.shots.counts import Counts

MAX_CSV_BYTES = 2**30
REQUIRED = ("shots", "errors", "discards", "seconds", "decoder", "strong_id", "json_metadata")
_TORN = "If sinter was stopped while it wrote this line, delete the line."
_NAMED_LINES = 10


class _OversizedError(Exception):
    """A count is more than a results folder holds."""


def read_sinter_files(paths: Iterable[Path]) -> list[ImportedCounts]:
    """Each row gets a key made from its content, by which a folder knows a row that it already holds."""
    rows = []
    labels: dict[str, Label] = {}
    for path in paths:
        seen: Counter[str] = Counter()
        oversized = []
        for line, cells in _rows(path):
            with located(f"{path}, line {line}"):
                try:
                    point_id, label, facts, counts, seconds = _parsed(cells)
                except _OversizedError:
                    oversized.append(line)
                    continue
                if labels.setdefault(point_id, label) != label:
                    raise InputError(
                        f"The strong_id {point_id!r} is both ({labels[point_id]}) and ({label})."
                    )
            content = [point_id, counts.shots, counts.discards, counts.errors, seconds, counts.custom_counts]
            digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]
            seen[digest] += 1  # equal rows of one file are separate increments
            key, is_total = f"{digest}-{seen[digest]}", bool(EXPORTED_ID.fullmatch(point_id))
            rows.append(ImportedCounts(point_id, label, key, counts, seconds, facts, is_total))
        if oversized:
            _warn_of_oversized(path, oversized)
    return rows


def _warn_of_oversized(path: Path, lines: list[int]) -> None:
    named = ", ".join(map(str, lines[:_NAMED_LINES]))
    more = f" and {len(lines) - _NAMED_LINES} more" * (len(lines) > _NAMED_LINES)
    warnings.warn(
        f"{path}, line{'s' * (len(lines) > 1)} {named}{more}: Left out, as a count is above "
        f"{values.MAX_COUNT}, the most that a results folder holds. To keep the rates of such a row, as of "
        "an analytic result, divide all its counts by one power of ten and import the file again.",
        stacklevel=1,
    )


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    text = read_text(path, MAX_CSV_BYTES)
    found = re.search(r"(?im)^.*?\bstrong_id\b.*$", text)
    if not found:
        raise InputError(f"{path} has no header of sinter's, with the columns {', '.join(REQUIRED)}.")
    skipped = text.count("\n", 0, found.start())
    csv.field_size_limit(MAX_CSV_BYTES)
    delimiter = max(",;\t", key=found[0].count)
    reader = csv.reader(io.StringIO(text[found.start() :]), delimiter=delimiter, skipinitialspace=True)
    header = [cell.strip().lower() for cell in next(reader)]
    for name in REQUIRED:
        if header.count(name) != 1:
            raise InputError(f"{path}, line {skipped + 1}: The header must have one column named {name!r}.")
    needed = max(header.index(name) for name in (*REQUIRED, "custom_counts") if name in header) + 1
    unended = 0 if text.endswith("\n") else text.count("\n") + 1
    line, with_custom_counts = skipped + 2, set()
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and [cell.lower() for cell in cells] != header:
            optional = header[needed - 1] == "custom_counts" and line != unended
            if len(cells) < needed - optional or any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: There are {len(cells)} cells, not {len(header)}. {_TORN}"
                )
            named = dict(zip(header, cells, strict=False))
            if named.get("custom_counts"):
                with_custom_counts.add(named["strong_id"])
            elif line == unended and (named["strong_id"] in with_custom_counts or text.endswith(',"')):
                raise InputError(
                    f"{path}, line {line}: The file ends where custom_counts would begin. {_TORN} "
                    "If it is whole, end it with a line break."
                )
            yield line, named
        line = skipped + reader.line_num + 1


def _parsed(cells: dict[str, str]) -> tuple[str, Label, dict[str, int], Counts, float]:
    shots, errors, discards = (_count(name, cells[name]) for name in ("shots", "errors", "discards"))
    if errors + discards > shots:
        raise InputError(f"{errors} errors and {discards} discards are more than the {shots} shots.")
    custom = _json("custom_counts", cells.get("custom_counts") or "{}")
    with located("custom_counts"):
        if not isinstance(custom, dict):
            raise InputError('Expected an object such as {"C0":5}.')
        custom = {values.text(key): _storable(count) for key, count in custom.items()}
    if not cells["strong_id"]:
        raise InputError("The strong_id is empty.")
    metadata, decoder = _json("json_metadata", cells["json_metadata"] or "null"), _text(cells["decoder"])
    with located("json_metadata"):
        facts, metadata = facts_of(metadata)
        label = label_of(metadata, decoder)
    counts = Counts(shots=shots, discards=discards, errors=errors, custom_counts=custom)
    return _text(cells["strong_id"]), label, facts, counts, _seconds(cells["seconds"])


def _count(name: str, cell: str) -> int:
    with located(name):
        if re.fullmatch(r"\d{1,3}(\.\d{3}|,000)", cell):
            raise InputError(f"{cell!r} has a decimal mark or a thousands separator. Write digits alone.")
        if _may_be_rounded(cell) and not _is_oversized(cell):
            raise InputError(
                f"A spreadsheet has rounded this count to {cell}. Import the file that sinter wrote."
            )
        grouped = re.fullmatch(r"\d{1,3}([,.'\u2019\s])\d{3}(\1\d{3})*", cell)
        return _storable(cell.replace(grouped[1], "") if grouped else cell)


def _storable(count: Any) -> int:
    if _is_oversized(str(count)):
        raise _OversizedError
    return values.whole_number(count)


def _is_oversized(count: str) -> bool:
    is_number = re.fullmatch(r"\d+([.,]\d*)?([eE]\+?\d{1,3})?", count)
    return bool(is_number) and Decimal(count.replace(",", ".")) > values.MAX_COUNT


def _may_be_rounded(cell: str) -> bool:
    """A bare 1e6 is typed, and exact. From 12 digits on, a spreadsheet writes 1000000400000 as 1E+12."""
    parts = re.fullmatch(r"\d(?:[.,](\d+))?[eE](\+?)(\d{1,3})", cell)
    if not parts:
        return False
    decimals, plus, exponent = parts.groups()
    return len(decimals) < int(exponent) if decimals else bool(plus) and int(exponent) >= 11


def _seconds(cell: str) -> float:
    """Of a comma and a point, the later is the decimal mark. sinter never writes a lone comma."""
    digits = re.sub(r"[\s'\u2019]|[,.](?=.*[,.])", "", cell).replace(",", ".")
    try:
        if 0 <= float(digits) < math.inf:
            return float(digits)
    except ValueError:
        pass
    raise InputError(f"seconds: {cell!r} is not a time.")


def _json(name: str, cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}). {_TORN}") from None


def _text(cell: str) -> str:
    return values.text(cell.removeprefix("'") if FORMULA.match(cell) else cell)

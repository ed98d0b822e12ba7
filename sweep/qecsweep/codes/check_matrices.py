"""Parity-check matrices from NumPy, Matrix Market, alist and plain text files."""

import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from qecsweep.inputs.files import keep_file, read_text
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS
from qecsweep_kernels.errors import InputError

MAX_ARRAY_BYTES = 8 * MAX_DENSE_QUBITS**2  # a dense array of the largest code

Matrix = Any  # a scipy.sparse.csr_array of ones


def read_checks(path: Path, name: str) -> list[Matrix]:
    """What the file may mean, the likelier first. `name` chooses an array of an .npz.

    An alist does not say whether it starts with the columns, as MacKay's do, or with the rows, as ldpc's do.
    """
    from scipy.io import mmread
    from scipy.sparse import coo_array

    if (suffix := path.suffix.lower()) in (".npy", ".npz"):
        keep_file(path, MAX_ARRAY_BYTES)
    try:
        match suffix:
            case ".npy":
                given = np.load(path)
            case ".npz":
                given = _from_npz(path, name)
            case ".mtx" | ".mm":
                given = mmread(io.StringIO(read_text(path).strip() + "\n"), spmatrix=False)
            case ".alist":
                given = _from_alist([int(word) for word in read_text(path).split()])
            case _:
                given = _from_text(read_text(path))
        matrix = coo_array(given)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, OverflowError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read a matrix from {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    if matrix.ndim != 2 or max(matrix.shape) > MAX_DENSE_QUBITS:
        raise InputError(
            f"{path} has the shape {matrix.shape}. Give a matrix of at most {MAX_DENSE_QUBITS:,} each way."
        )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for entry in np.flatnonzero(matrix.data != 1):
        raise InputError(
            f"{path} has {matrix.data[entry]} in row {matrix.row[entry]}, column {matrix.col[entry]}, "
            "counted from 0. Entries are 0 or 1: take the matrix modulo 2."
        )
    readings = [matrix, matrix.T] if suffix == ".alist" else [matrix]
    return sorted((each.astype(int).tocsr() for each in readings), key=lambda each: -each.shape[1])


def _from_text(text: str) -> Any:
    rows: list[Any] = []
    for line, cells in _text_rows(text):
        if not rows and not any(re.fullmatch(r"[01]+([.,]0*(e.00)?)?", cell) for cell in cells):
            continue  # a title, or the names of the columns
        try:
            rows.append(np.array(cells, np.float32))
        except ValueError as error:
            raise ValueError(f"line {line}: {error}. Write a 0 or a 1 for every qubit.") from None
        if len(cells) != len(rows[0]):
            raise ValueError(f"line {line} has {len(cells)} entries, and the first row {len(rows[0])}.")
    if not rows:
        raise ValueError("it has no row of 0 and 1. Write one for each check, with an entry for every qubit.")
    return np.array(rows)


def _text_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """A row is a line, or what stands in the innermost brackets of a printed array."""
    text = re.sub("#(?![A-Z]).*", "", text)  # a spreadsheet's #REF! is no comment
    line, counted = 1, 0
    for row in re.finditer(r"(?<=\[)[^][]*(?=\])" if re.search(r"\[\s*\[", text) else ".+", text):
        line, counted = line + text.count("\n", counted, row.start()), row.start()
        content = row[0].replace('"', "").strip(" \n[]").rstrip(";,\t")
        separator = next((mark for mark in ";\t," if mark in content), None)
        cells = [
            cell.strip() for cell in content.replace(",", "," if separator == "," else ".").split(separator)
        ]
        if any(cells):
            yield line, [*cells[0]] if re.fullmatch("[01]+", content) else cells


def _from_npz(path: Path, name: str) -> Any:
    from scipy.sparse import load_npz

    with np.load(path) as arrays:
        if "format" in arrays:
            return load_npz(path)
        for key in arrays:
            if key.lower().replace("_", "") == name or len(arrays) == 1:
                return arrays[key]
        raise InputError(f"{path} has the arrays {', '.join(arrays) or 'none'}. Name the one to use {name}.")


def _from_alist(numbers: list[int]) -> Any:
    """As MacKay has it: each column's rows, then each row's columns, from 1. Zeros are padding."""
    from scipy.sparse import coo_array

    if len(numbers) < 4:
        raise ValueError("it must start with the numbers of columns and rows, and their largest weights.")
    columns, rows, _, _, *rest = numbers
    weights, entries = (
        rest[: columns + rows],
        np.array([number - 1 for number in rest[columns + rows :] if number]),
    )
    half = sum(weights[:columns])
    if len(weights) != columns + rows or not len(entries) == 2 * half == sum(weights):
        raise ValueError("its lists do not have the lengths that its first four lines give.")
    owners = np.repeat([*range(columns), *range(rows)], weights)
    by_column, by_row = (
        coo_array((np.ones(half, int), places), shape=(rows, columns))
        for places in ((entries[:half], owners[:half]), (owners[half:], entries[half:]))
    )
    if (by_column != by_row).nnz:
        raise ValueError("its lists by column and by row disagree.")
    return by_column

"""How many qubits a family's code has at a size, also at one that was not run."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from qecsweep.analysis.families import numeric_parameters, parameters
from qecsweep.analysis.selection import Results, records
from qecsweep.inputs.expression import Expression
from qecsweep.inputs.values import positive_number
from qecsweep.store.definitions import stored_definitions
from qecsweep.store.failures import DamagedFileError
from qecsweep.store.folder import open_folder
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.errors import located

QUBIT_NAMES = ("qubits", "q")
TOLERANCE = 0.01  # of the parabola at the sizes that were run

QubitCount = Callable[[int], int | None]


def qubit_counts(
    results: Results, families: list[pd.DataFrame], size: str, formula: str | None
) -> list[QubitCount]:
    """For each family: by the formula, else by a parameter that counts them, else by the stored circuits."""
    if formula:
        return [_by_formula(rows, size, formula) for rows in families]
    firsts = [rows.dropna(subset=size).drop_duplicates(size) for rows in families]
    names = [next((n for n in QUBIT_NAMES if _counts_qubits(rows, n)), None) for rows in firsts]
    unnamed = (rows.get("point_id", ()) for rows, name in zip(firsts, names, strict=True) if not name)
    stored = _stored_counts(results, {point_id for point_ids in unnamed for point_id in point_ids})
    return [
        _extended(
            (row[size], row[name] if name else stored.get(row.get("point_id", ""), np.nan))
            for row in records(rows)
        )
        for rows, name in zip(firsts, names, strict=True)
    ]


def _counts_qubits(rows: pd.DataFrame, name: str) -> bool:
    """A q below 1 is a noise strength, and one that stays the same at every size is something else."""
    if name not in numeric_parameters(rows):
        return False
    counts = rows[name].to_numpy(float, na_value=np.nan)
    return bool(np.all(counts >= 1) and len(set(counts)) == len(counts))


def _by_formula(rows: pd.DataFrame, size: str, formula: str) -> QubitCount:
    fixed = [name for name in parameters(rows) if rows[name].nunique(dropna=False) == 1]
    values = {name: value for name, value in records(rows.head(1))[0].items() if name in fixed}
    with located("qubits"):
        expression = Expression(formula)
        expression.require([size, *fixed])

    def count(at: int) -> int:
        with located("qubits"):
            return round(positive_number(expression({**values, size: at})))

    return count


def _stored_counts(results: Results, point_ids: set[str]) -> dict[str, int]:
    counts: dict[str, int] = {}
    if isinstance(results, pd.DataFrame) or not point_ids:
        return counts
    # A run may be joining the parts, and the rest of a fit does not need them.
    with suppress(FileNotFoundError, DamagedFileError):
        for row in stored_definitions(open_folder(results), point_ids):
            counts[row["point_id"]] = len(contents_of(parse_circuit(row["circuit_text"])).qubits)
    return counts


def _extended(pairs: Iterable[tuple[float, float]]) -> QubitCount:
    """Other sizes are read off a parabola, as befits a planar code, if three or more known ones lie on it."""
    known = {size: count for size, count in pairs if count > 0}
    sizes, counts = np.array([*known], float), np.array([*known.values()], float)
    parabola = np.polynomial.Polynomial.fit(sizes, counts, 2, full=True)[0] if len(known) > 2 else None

    def count(at: int) -> int | None:
        if at in known:
            return round(known[at])
        if parabola is None or not np.allclose(parabola(sizes), counts, rtol=TOLERANCE):
            return None
        with np.errstate(all="ignore"):
            value = float(parabola(at))
        is_growing = at < sizes.max() or value >= counts.max()
        return round(value) if is_growing and 1 <= value < np.inf else None

    return count

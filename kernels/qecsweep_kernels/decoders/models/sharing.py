"""Circuits that differ only in the strength of their noise share one error model, which Stim derives once.

Noise of one size and strength is a class. Stim keeps errors with different tags apart, so with a tag for each
class it tells how many independent cases of each make up an error. Its chance at any strength follows. Where
classes are many, as on a calibrated device, each instruction has a tag, since they fall otherwise next time.

Invariant: the table, or for `only_edges` its graph, is that of Stim's own model, in its order, to within
rounding. It does not depend on which circuits came before.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from qecsweep_kernels.circuit.gates import GATES, WITH_PROBABILITIES, Kind
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.models.edges import Edges, edges_of
from qecsweep_kernels.decoders.models.heralds import model_heralds
from qecsweep_kernels.decoders.models.repairs import ambiguity, needless_splits
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices, table_of_text
from qecsweep_kernels.hardware.shelf import Memo, key_of

Derive = Callable[[Circuit], stim.DetectorErrorModel]

# The qubits that a channel depolarizes, or 0 for a single flip. The cases of all others exclude each other.
_SIZES = {"DEPOLARIZE1": 1, "DEPOLARIZE2": 2} | dict.fromkeys(("E", "X_ERROR", "Y_ERROR", "Z_ERROR"), 0)
_IDLE = ("I_ERROR", "II_ERROR")
_NOMINAL = 1e-6  # so weak that a million cases can still be counted from their sum
_FEW_CLASSES = 8
_FEW_PASSES = 8
_REPEAT = re.compile(r"repeat (\d+)")
_LINE = re.compile(r"error\[(\d+)\]\(([^)]*)\)(.*)|(repeat.*|\}|shift_detectors.*)")


@dataclass(frozen=True, slots=True, eq=False)
class _Folded:
    """With its loops kept, and so small."""

    key: str
    text: str  # each error has its row of `cases` in place of a probability
    cases: coo_array  # [error, tag]: how many
    num_detectors: int
    num_observables: int
    is_parts: bool = False  # its errors are only the parts of Stim's, and none has a herald


@dataclass(frozen=True, slots=True, eq=False)
class _Unrolled:
    table: ErrorTable
    edges: Edges
    rows: Indices  # each error's row of `cases`
    is_herald: NDArray[np.bool_]


_FOLDED, _UNROLLED = Memo[_Folded](16), Memo[_Unrolled](2)


class SharedModel:
    """It pickles as its chances and the key of the rest, which must then be on the shelf."""

    def __init__(self, folded: _Folded, chances: NDArray[np.float64]) -> None:
        self._key, self._chances = folded.key, chances
        self._unrolled = _UNROLLED.fetch(key_of("unrolled", folded.key), lambda: _unrolled(folded))
        self.edges, self.is_herald = self._unrolled.edges, self._unrolled.is_herald
        self.num_detectors, self.num_observables = folded.num_detectors, folded.num_observables

    @cached_property
    def table(self) -> ErrorTable:
        return replace(self._unrolled.table, probabilities=self._chances[self._unrolled.rows])

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_shelf, (self._key, self._chances)


def _from_shelf(key: str, chances: NDArray[np.float64]) -> SharedModel:
    def missing() -> _Folded:
        raise FileNotFoundError(key)

    return SharedModel(_FOLDED.fetch(key, missing), chances)


def shared_model(stand_in: Circuit, derive: Derive, only_edges: bool = False) -> SharedModel | None:
    """None unless all the noise is made of independent cases, each less likely than not.

    With `only_edges`, a long loop's errors may be given as their parts, which make the same graph.
    """
    noisy = list(filter(_is_noisy, written(stand_in)))
    if any(_size(i) is None or i.args[0] >= 0.5 for i in noisy):
        return None
    classes: dict[tuple[int, float], int] = {}
    class_of = [classes.setdefault(_class(instruction), len(classes)) for instruction in noisy]
    biases = np.array([_log_bias(*key) for key in classes])
    if not classes or not biases.all():
        return None

    by_class = len(classes) <= _FEW_CLASSES
    tags, class_of_tag = (iter(class_of), [*classes.values()]) if by_class else (count(), class_of)

    def with_tag(given: Instruction) -> list[Instruction]:
        return [
            Instruction(given.name, (_NOMINAL,), given.targets, str(next(tags)))
            if _is_noisy(given)
            else given
        ]

    tagged, sizes = rewritten(stand_in, with_tag), np.array([size for size, _ in classes])[class_of_tag]
    key = key_of("folded", circuit_digest(tagged))
    folded = _FOLDED.fetch(key, lambda: _folded(key, derive(tagged), sizes.tolist()))

    def chances(cases: coo_array) -> NDArray[np.float64]:
        # Whole numbers are summed first, so the rounding is the same however the noise was tagged.
        places, shape = (cases.row, np.array(class_of_tag)[cases.col]), (cases.shape[0], len(classes))
        return np.asarray(-np.expm1(csr_array((cases.data, places), shape=shape) @ biases) / 2)

    if only_edges and _is_long(folded) and _needs_no_mending(folded, chances(folded.cases)):
        whole, key = folded, key_of("parts", key)
        folded = _FOLDED.fetch(key, lambda: _as_parts(key, whole))
    return SharedModel(folded, chances(folded.cases))


def _is_noisy(instruction: Instruction) -> bool:
    return instruction.name in WITH_PROBABILITIES and any(instruction.args) and instruction.name not in _IDLE


def _size(noisy: Instruction) -> int | None:
    return _SIZES.get(noisy.name) if GATES[noisy.name].kind is Kind.NOISE else 0


def _class(noisy: Instruction) -> tuple[int, float]:
    return _size(noisy) or 0, noisy.args[0]


def _log_bias(size: int, strength: float) -> float:
    """ln(1 - 2q) of one independent case. q is rounded as Stim rounds it."""
    if not size:
        return math.log1p(-2 * strength)
    paulis = 4**size
    return math.log((1 - paulis * strength / (paulis - 1)) ** (2 / paulis))


def _folded(key: str, model: stim.DetectorErrorModel, sizes: Sequence[int]) -> _Folded:
    """`sizes` are those of each tag's noise."""
    text = str(model)
    lines: list[str] = []
    tags, chances, rows = [], [], []
    row, last = -1, None
    for tag, chance, targets, structure in _LINE.findall(text):
        if structure:
            lines.append(structure)
            last = None
            continue
        if targets != last:
            row, last = row + 1, targets
            lines.append(f"error({row}){targets}")
        tags.append(tag)
        chances.append(chance)
        rows.append(row)
    assert len(rows) == text.count("error"), "Stim has dropped a tag"
    nominal = np.array([_log_bias(size, _NOMINAL) for size in sizes])
    columns = np.array(tags, np.int64)
    counts = np.rint(np.log1p(-2 * np.array(chances, float)) / nominal[columns])
    cases = coo_array((counts, (rows, columns)), shape=(row + 1, len(nominal)))
    return _Folded(key, "\n".join(lines), cases, model.num_detectors, model.num_observables)


def _is_long(folded: _Folded) -> bool:
    return any(int(passes) > 4 * _FEW_PASSES for passes in _REPEAT.findall(folded.text))


def _needs_no_mending(folded: _Folded, chances: NDArray[np.float64]) -> bool:
    """Mending needs whole errors. A few passes of each loop show all that would call for it."""
    text = _REPEAT.sub(lambda loop: f"repeat {min(int(loop[1]), _FEW_PASSES)}", folded.text)
    short = _unrolled(replace(folded, text=text))
    table, edges = replace(short.table, probabilities=chances[short.rows]), short.edges
    return not (
        short.is_herald.any()
        or (edges.edge_of_part < 0).any()
        or len(needless_splits(table, edges, short.is_herald))
        or len(ambiguity(table, edges).edges)
    )


def _as_parts(key: str, folded: _Folded) -> _Folded:
    """Equal parts between two lines of structure become one error, in the place of the first."""
    lines: list[str] = []
    known: dict[str, int] = {}
    parts, errors, rows = [], [], count()
    for line in folded.text.splitlines():
        if not line.startswith("error"):
            lines.append(line)
            known.clear()
            continue
        error, _, targets = line.removeprefix("error(").partition(")")
        for part in targets.split(" ^"):
            if part not in known:
                known[part] = next(rows)
                lines.append(f"error({known[part]}){part}")
            parts.append(known[part])
            errors.append(int(error))
    members = csr_array((np.ones(len(parts)), (parts, errors)), shape=(next(rows), folded.cases.shape[0]))
    return replace(
        folded, key=key, text="\n".join(lines), cases=coo_array(members @ folded.cases), is_parts=True
    )


def _unrolled(folded: _Folded) -> _Unrolled:
    numbered = table_of_text(folded.text)
    rows = numbered.probabilities.astype(np.int64)
    table = replace(numbered, probabilities=np.full(len(rows), _NOMINAL))
    is_herald = np.zeros(folded.num_detectors, bool)
    if not folded.is_parts:
        is_herald = model_heralds(table, folded.num_detectors, folded.num_observables)
    return _Unrolled(table, edges_of(table, folded.num_observables), rows, is_herald)

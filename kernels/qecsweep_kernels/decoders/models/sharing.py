"""Circuits that differ only in the strength of their noise share one error model, which Stim derives once.

Noise of one size and strength is a class. Stim keeps errors with different tags apart, so with a tag for each
class it tells how many independent cases of each make up an error. Its chance at any strength follows.

Invariant: the table is that of Stim's own model, in its order, to within rounding. It does not depend on
which circuits came before.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import stim
from scipy.sparse import csr_array

from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.decoders.models.edges import Edges, edges_of
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices, table_of_text

Derive = Callable[[Circuit], stim.DetectorErrorModel]

# The qubits that a channel depolarizes, or 0 for a single flip. The cases of all others exclude each other.
_SIZES = {"DEPOLARIZE1": 1, "DEPOLARIZE2": 2} | dict.fromkeys(("E", "X_ERROR", "Y_ERROR", "Z_ERROR"), 0)
_IDLE = ("I_ERROR", "II_ERROR")
_NOMINAL = 1e-6  # so weak that a million cases can still be counted from their sum
_LINE = re.compile(r"error\[(\d+)\]\(([^)]*)\)(.*)|(repeat.*|\}|shift_detectors.*)")


@dataclass(frozen=True, slots=True, eq=False)
class SharedModel:
    table: ErrorTable
    edges: Edges
    num_detectors: int
    num_observables: int


@dataclass(frozen=True, slots=True, eq=False)
class _Folded:
    """With its loops kept, and so small."""

    text: str  # each error has its row of `cases` in place of a probability
    cases: csr_array  # [error, class]: how many
    num_detectors: int
    num_observables: int


def shared_model(stand_in: Circuit, derive: Derive) -> SharedModel | None:
    """None unless all the noise is made of independent cases, each less likely than not."""
    noisy = list(filter(_is_noisy, written(stand_in)))
    if any(_size(i) is None or i.args[0] >= 0.5 for i in noisy):
        return None
    classes = {key: index for index, key in enumerate(dict.fromkeys(map(_class, noisy)))}
    biases = np.array([_log_bias(*key) for key in classes])
    if not classes or not biases.all():
        return None

    def tagged(instruction: Instruction) -> list[Instruction]:
        if not _is_noisy(instruction):
            return [instruction]
        return [replace(instruction, args=(_NOMINAL,), tag=str(classes[_class(instruction)]))]

    folded = _folded(rewritten(stand_in, tagged), derive)
    table, edges, rows = _unrolled(folded)
    chances = -np.expm1(folded.cases @ biases) / 2
    return SharedModel(
        replace(table, probabilities=chances[rows]), edges, folded.num_detectors, folded.num_observables
    )


def _is_noisy(instruction: Instruction) -> bool:
    gate = GATES[instruction.name]
    return gate.args_are_probabilities and any(instruction.args) and gate.name not in _IDLE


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


@lru_cache(maxsize=16)
def _folded(tagged: Circuit, derive: Derive) -> _Folded:
    model = derive(tagged)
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
    sizes = {int(i.tag): _class(i)[0] for i in written(tagged) if i.tag}
    nominal = np.array([_log_bias(sizes[index], _NOMINAL) for index in range(len(sizes))])
    columns = np.array(tags, np.int64)
    counts = np.rint(np.log1p(-2 * np.array(chances, float)) / nominal[columns])
    cases = csr_array((counts, (rows, columns)), shape=(row + 1, len(nominal)))
    return _Folded("\n".join(lines), cases, model.num_detectors, model.num_observables)


@lru_cache(maxsize=1)
def _unrolled(folded: _Folded) -> tuple[ErrorTable, Edges, Indices]:
    """The third is each error's row of `cases`."""
    numbered = table_of_text(folded.text)
    rows = numbered.probabilities.astype(np.int64)
    table = replace(numbered, probabilities=np.full(len(rows), _NOMINAL))
    return table, edges_of(table, folded.num_observables), rows

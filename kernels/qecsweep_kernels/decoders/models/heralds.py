"""Which detectors are heralds: they say that an error may have happened, and check no parity of qubits.

They are found from the model, so it does not matter how a circuit spells them. A herald has few errors, and
one of two signs:

- In a decomposed model, the detector stands alone in each of its parts, beside other parts.
- In any model, its errors are the cases of one channel on one or two qubits: without the detector, they
  form a group.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.circuit.contents import DETECTORS, records_appended
from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.leakage import count_heralds, has_leakage
from qecsweep_kernels.circuit.model import Circuit, Record, unrolled
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix, column_hashes, row_hashes
from qecsweep_kernels.decoders.models.table import ErrorTable
from qecsweep_kernels.shots.many_rows import numbered

Mask = NDArray[np.bool_]

_MOST_CASES = 16
_MOST_MENTIONS = 2 * _MOST_CASES  # a model may list a case twice, under two tags or in two passes of a loop


def model_heralds(whole: ErrorTable, num_detectors: int, num_observables: int) -> Mask:
    mentions = np.bincount(whole.detectors, minlength=num_detectors)
    is_rare = mentions <= _MOST_MENTIONS
    table = whole.of_errors(whole.errors_flipping(is_rare))
    sizes = np.bincount(table.error_of_part, table.part_sizes, len(table.probabilities))
    size_of_error = sizes[table.error_of_part[table.part_of_detector]]

    def in_any(entries: Mask) -> Mask:
        return np.bincount(table.detectors[entries], minlength=num_detectors) > 0

    found = is_rare & is_lone(table, num_detectors) & in_any(size_of_error > 1)
    # If all of a detector's errors are edges, it serves as well as a node. A group of two is a weak sign, so
    # it does not overrule a split into edges.
    is_unsplit = in_any(table.part_sizes[table.part_of_detector] > 2)
    if (candidates := is_rare & ~found & (is_unsplit | in_any(size_of_error > 2) & (mentions > 2))).any():
        found |= _of_one_channel(
            ErrorMatrix.of_table(table, num_detectors, num_observables), candidates, whole
        )
    return found


def is_lone(table: ErrorTable, num_detectors: int) -> Mask:
    """The detectors that share no part with another, or with an observable."""
    is_bare = table.part_sizes == 1
    is_bare[table.part_of_observable] = False
    return np.isin(np.arange(num_detectors), table.detectors[~is_bare[table.part_of_detector]], invert=True)


def _of_one_channel(errors: ErrorMatrix, candidates: Mask, whole: ErrorTable) -> Mask:
    """`errors` holds all those of the `whole` that flip a candidate."""
    symptoms, effects = row_hashes(errors.detectors, 0), row_hashes(errors.observables, 1)
    names, by_detector = column_hashes(len(candidates), 0), errors.masked(candidates).detectors.tocsc()
    is_joint = (errors.degrees > 1) | (effects != 0)
    # A group has a power of two of cases, with or without the one that does nothing. Few checks have so many.
    owners = np.repeat(np.arange(len(candidates)), np.diff(by_detector.indptr))
    is_new, _ = numbered(np.column_stack([(symptoms ^ effects)[by_detector.indices], names[owners]]))
    sizes = np.bincount(owners[is_new & is_joint[by_detector.indices]], minlength=len(candidates))
    candidates = candidates & ((sizes & sizes - 1 == 0) | (sizes & sizes + 1 == 0))
    # Several detectors may tell of one event. They then differ only by errors that flip one of them alone.
    twins = defaultdict(list)
    for detector in np.flatnonzero(candidates).tolist():
        rows = by_detector.indices[by_detector.indptr[detector] : by_detector.indptr[detector + 1]]
        twins[tuple(rows[is_joint[rows]].tolist())].append(detector)
    alone = symptoms[~is_joint]
    fires_alone = np.isin(names, alone)

    found, known = np.zeros(len(candidates), bool), dict[int, int]()
    for rows, detectors in twins.items():
        rest = symptoms[list(rows)] ^ np.bitwise_xor.reduce(names[detectors])
        cases = set((rest ^ effects[list(rows)]).tolist())
        if len(cases) + fires_alone[detectors].any() < 2 or not _is_group(cases | {0}):
            continue
        # A detector that tells two errors with different effects apart is a check, as in Steane's code.
        known = known or _effects_by_symptom(whole, len(candidates), errors.observables.shape[1])
        pairs = zip(rest.tolist(), effects[list(rows)].tolist(), strict=True)
        found[detectors] = all(known.get(symptom, effect) == effect for symptom, effect in pairs)
    return found


def _effects_by_symptom(table: ErrorTable, num_detectors: int, num_observables: int) -> dict[int, int]:
    errors = ErrorMatrix.of_table(table, num_detectors, num_observables)
    symptoms, effects = row_hashes(errors.detectors, 0), row_hashes(errors.observables, 1)
    return dict(zip(symptoms.tolist(), effects.tolist(), strict=True)) | {0: 0}


def _is_group(elements: set[int]) -> bool:
    return len(elements) <= _MOST_CASES and all(a ^ b in elements for a in elements for b in elements)


def leakage_heralds(circuit: Circuit) -> list[int]:
    """Not every model ties these to errors: the heralds of readouts, and detectors of heralds' records."""
    if not has_leakage(circuit):
        return []
    is_herald: list[bool] = []
    found = []
    for instruction in unrolled(circuit):
        if instruction.name in DETECTORS:
            read = [is_herald[-t.lookback] for t in instruction.targets if isinstance(t, Record)]
            found.append(bool(read) and all(read))
        is_herald += [GATES[instruction.name].heralded] * records_appended(instruction)
    return np.flatnonzero(found + [True] * count_heralds(circuit, len(is_herald))).tolist()

"""A long model as overlapping windows in time, each a small model of its own.

A window *commits* the errors that start in its first layers. What they do to later detectors is the *carry*,
which the next window's syndrome must lose. It is written as more observables, so any decoder can predict it.

Invariant: each error of the observables' basis is committed by one window. The other basis only gives hints,
so nothing of it is carried, and a window sees its errors cut off at both ends.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qecsweep_kernels.decoders.models.basis import basis_detectors, families
from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.edges import odd_chances
from qecsweep_kernels.decoders.models.heralded import estimated_distance
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel, ListedModel
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices, runs_of

_NEVER = 2**40  # in place of a layer
HINDSIGHT = 2  # layers of the other basis before a window, so that its first hints are not cut off
_Models = defaultdict[bytes, list[tuple[Floats, ErrorModel]]]


@dataclass(frozen=True, eq=False)
class Window:
    detectors: Indices  # of the whole model, in the order of the window's own
    carry: Indices  # the detectors of its further observables
    model: ErrorModel  # one object for all windows that are alike


class Timeline:
    def __init__(self, model: ErrorModel, layers: Indices | None = None) -> None:
        """`layers` is by detector, and no error may span more than two. By default they are found.

        With them, a window has all detectors between its first and its last, even those that it ignores.
        """
        self._are_ranges = layers is not None
        self._model, table = model, model.table
        parts = ErrorMatrix.of_table(table.by_part(), model.num_detectors, model.num_observables)
        errors = parts.masked(~model.is_herald).merged()
        self._errors = errors.rows(errors.degrees > 0)
        self._layers = np.where(model.is_herald, -1, _layers(self._errors) if layers is None else layers)
        self.num_layers = int(self._layers.max(initial=0)) + 1

    @cached_property
    def _is_carried(self) -> np.ndarray:
        return basis_detectors(self._errors, families(self._errors)) & self._errors.is_flipped

    @cached_property
    def _own_basis(self) -> ErrorMatrix:
        errors = self._errors.masked(self._is_carried).merged()
        return errors.rows(errors.degrees > 0)

    @property
    def edges_per_layer(self) -> int:
        """In the observables' basis, of the fullest layer."""
        return int(np.bincount(self._layers[self._own_basis.detectors.indices]).max(initial=1))

    @cached_property
    def distance(self) -> int:
        """An estimate, from three layers in the middle. 1 if they hold no logical error."""
        errors = self._own_basis
        is_outside = abs(self._layers - self.num_layers // 2) > 1
        inside = errors.rows(errors.masked(is_outside).degrees == 0)
        return estimated_distance(inside)

    def windows(self, size: int, commit: int) -> Iterator[Window]:
        table, models = self._model.table, _Models(list)
        layers, is_carried = self._layers[table.detectors], self._is_carried[table.detectors]
        starts = np.full(len(table.error_of_part), _NEVER)
        np.minimum.at(starts, table.part_of_detector[is_carried], layers[is_carried])
        entry_starts, owners = starts[table.part_of_detector], table.error_of_part[table.part_of_detector]
        by_layer, herald_entries = np.argsort(layers, kind="stable"), np.flatnonzero(layers < 0)
        bounds = np.searchsorted(layers[by_layer], np.arange(self.num_layers + 1))
        for first in range(0, self.num_layers, commit):
            is_last = first + size >= self.num_layers
            end = self.num_layers if is_last else first + commit
            seen = by_layer[bounds[max(first - HINDSIGHT, 0)] : bounds[min(first + size, self.num_layers)]]
            seen = seen[~is_carried[seen] | (entry_starts[seen] >= first)]
            carried = seen[is_carried[seen] & (entry_starts[seen] < end) & (layers[seen] >= end)]
            heralds = table.detectors[herald_entries]
            told = herald_entries[np.isin(heralds, heralds[np.isin(owners[herald_entries], owners[seen])])]
            flips = np.flatnonzero(((starts >= first) & (starts < end))[table.part_of_observable])
            yield self._window(np.sort(np.r_[seen, told]), flips, carried, models)
            if is_last:
                return

    def _window(self, entries: Indices, flips: Indices, carried: Indices, models: _Models) -> Window:
        """From entries of the table's detectors, of its observables, and of its detectors again."""
        whole, table = self._model, self._model.table
        lit = table.detectors[entries]
        lowest = lit.min(initial=whole.num_detectors)
        is_seen = (np.bincount(lit - lowest) > 0) | self._are_ranges
        detectors, numbers = lowest + np.flatnonzero(is_seen), (np.cumsum(is_seen) - 1)[lit - lowest]
        carry, carry_numbers = np.unique(table.detectors[carried], return_inverse=True)
        parts, part_of_detector = runs_of(table.part_of_detector[entries])
        errors, error_of_part = runs_of(table.error_of_part[parts])
        owners = np.concatenate([table.part_of_observable[flips], table.part_of_detector[carried]])
        flipping = np.searchsorted(parts, owners)
        observables = np.r_[table.observables[flips], whole.num_observables + carry_numbers]
        order = np.lexsort((observables, flipping))
        columns = error_of_part, numbers, part_of_detector, observables[order], flipping[order]
        own = ErrorTable(table.probabilities[errors], *columns)
        names, chances = _distinct_errors(own)
        # Stim's sums differ in their last digits from round to round.
        alike = [model for other, model in models[names] if np.allclose(other, chances, 1e-9, 0)]
        if not alike:
            listed = ListedModel(own, whole.num_observables + len(carry))
            heralds = tuple(np.flatnonzero(whole.is_herald[detectors]).tolist())
            alike = [ErrorModel(listed, whole.form, known_heralds=heralds)]
            models[names].append((chances, alike[0]))
        return Window(detectors, carry, alike[0])


def _distinct_errors(table: ErrorTable) -> tuple[bytes, Floats]:
    """Their hashes and their chances, which are the same however the table orders or repeats them."""
    sizes = (int(indices.max(initial=0)) + 1 for indices in (table.detectors, table.observables))
    parts = ErrorMatrix.of_table(table.by_part(), *sizes).keys
    names = np.zeros(len(table.probabilities), np.uint64)
    np.add.at(names, table.error_of_part, parts)  # a sum, as an XOR would not tell how an error is split
    distinct, groups = np.unique(names, return_inverse=True)
    return distinct.tobytes(), odd_chances(groups, table.probabilities, len(distinct))


def _layers(errors: ErrorMatrix) -> Indices:
    """By detector: ranges of their numbers, as short as can be while an error spans at most two of them."""
    count, starts, lit = errors.detectors.shape[1], errors.detectors.indptr, errors.detectors.indices
    lowest, highest = lit[starts[:-1]], lit[starts[1:] - 1]
    # For a cut before detector i: where the errors that cross it end, and where they start.
    ahead, behind = np.arange(count + 1) + 1, np.arange(count + 1) - 1
    np.maximum.at(ahead, lowest + 1, highest + 1)
    np.minimum.at(behind, highest, lowest)
    ahead, behind = np.maximum.accumulate(ahead), np.minimum.accumulate(behind[::-1])[::-1]
    # Errors reach least far across a cut between two rounds, so one of those anchors the rest.
    middle = int(lit.max(initial=0)) // 2
    near = np.arange(middle, min(ahead[middle], count) + 1)
    cuts = [int(near[np.argmin((ahead - behind)[near])])]
    while cuts[-1] < count:
        cuts.append(int(ahead[cuts[-1]]))
    while cuts[0] > 0:
        cuts.insert(0, int(behind[cuts[0]]))
    layers = np.searchsorted(cuts, np.arange(count), "right")
    return np.searchsorted(np.unique(layers[lit]), layers).clip(max=max(len(np.unique(layers[lit])) - 1, 0))

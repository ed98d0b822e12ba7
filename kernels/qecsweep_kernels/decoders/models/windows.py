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
    def __init__(
        self,
        model: ErrorModel,
        layers: Indices | None = None,
        alignment: int = 0,
        original: ErrorModel | None = None,
    ) -> None:
        """`layers` is by detector, and no error may span more than two. By default they are found.

        With `alignment`, a window has all detectors from a multiple of it to its last, and ignores some.
        `original` is the circuit's own model, if this one only repeats its errors.
        """
        self._alignment, self.original = alignment, original or model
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

    @cached_property
    def _starts(self) -> Indices:
        """By part, its first layer in the observables' basis."""
        table = self._model.table
        is_carried, starts = self._is_carried[table.detectors], np.full(len(table.error_of_part), _NEVER)
        np.minimum.at(starts, table.part_of_detector[is_carried], self._layers[table.detectors[is_carried]])
        return starts

    @cached_property
    def _by_layer(self) -> tuple[Indices, Indices]:
        """The entries of the table's detectors, heralds first, and where each layer starts among them."""
        layers = self._layers[self._model.table.detectors]
        order = np.argsort(layers, kind="stable")
        return order, np.searchsorted(layers[order], np.arange(self.num_layers + 1))

    def windows(self, size: int, commit: int) -> Iterator[Window]:
        table, models = self._model.table, _Models(list)
        flip_starts = self._starts[table.part_of_observable]
        for first in range(0, self.num_layers, commit):
            is_last = first + size >= self.num_layers
            end = self.num_layers if is_last else first + commit
            seen = self._entries(first - HINDSIGHT, first + size)
            seen = seen[~self._is_carried[table.detectors[seen]] | (self._start_of(seen) >= first)]
            yield self._window(
                seen, np.flatnonzero((flip_starts >= first) & (flip_starts < end)), end, models
            )
            if is_last:
                return

    def seam(self, end: int, reach: int) -> Window:
        """Predicts only the carry into layer `end`, from so many layers on each side, both of them open."""
        return self._window(
            self._entries(end - reach, end + reach), np.zeros(0, np.int64), end, _Models(list)
        )

    def _entries(self, first: int, end: int) -> Indices:
        order, bounds = self._by_layer
        return order[bounds[max(first, 0)] : bounds[min(end, self.num_layers)]]

    def _start_of(self, entries: Indices) -> Indices:
        return self._starts[self._model.table.part_of_detector[entries]]

    def _with_heralds(self, seen: Indices) -> Indices:
        """And every entry of each herald that tells of their errors."""
        table, (order, bounds) = self._model.table, self._by_layer
        if len(entries := order[: bounds[0]]):
            heralds = table.detectors[entries]
            owners, own = (table.error_of_part[table.part_of_detector[each]] for each in (entries, seen))
            seen = np.r_[seen, entries[np.isin(heralds, heralds[np.isin(owners, own)])]]
        return np.sort(seen)

    def _window(self, seen: Indices, flips: Indices, end: int, models: _Models) -> Window:
        """From entries of the table's detectors and of its observables. The carry is into layer `end`."""
        whole, table = self._model, self._model.table
        ahead = seen[self._layers[table.detectors[seen]] >= end]
        carried = ahead[self._is_carried[table.detectors[ahead]] & (self._start_of(ahead) < end)]
        entries = self._with_heralds(seen)
        lit = table.detectors[entries]
        lowest = lit.min(initial=whole.num_detectors)
        lowest -= lowest % (self._alignment or 1)
        is_seen = (np.bincount(lit - lowest) > 0) | bool(self._alignment)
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

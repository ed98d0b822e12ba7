"""Whole errors without their heralds, and the weights that the heralds give them in a shot."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from qecsweep_kernels.decoders.models.basis import basis_detectors, families
from qecsweep_kernels.decoders.models.conditionals import (
    Conditionals,
    distinct_pairs,
    log_odds,
    of_one_error,
    unheralded_chance,
    weights_of,
)
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.table import Indices

_SEARCH_BATCHES = 16


@dataclass(frozen=True, eq=False)
class HeraldedErrors:
    """Each error flips a detector, and none a herald. Their chances are those while no herald has fired."""

    errors: ErrorMatrix
    by_herald: Conditionals  # the causes are detectors

    @cached_property
    def families(self) -> Indices:
        return families(self.errors)

    @cached_property
    def typical_weight(self) -> float:
        """In nats, of the errors that happen."""
        chances = self.errors.probabilities
        return max(float(np.average(log_odds(chances), weights=chances)), 0.1) if len(chances) else 1.0

    @cached_property
    def distance(self) -> int:
        return estimated_distance(self.errors)

    @property
    def watched(self) -> NDArray[np.bool_]:
        watched = self.errors.is_flipped
        watched[self.by_herald.causes] = True
        return watched

    @cached_property
    def own_basis(self) -> tuple["HeraldedErrors", Indices]:
        """As the detectors of the observables' basis see them, and each error's number there."""
        return self.seen_as(self.errors.masked(basis_detectors(self.errors, self.families)))

    @cached_property
    def other_basis(self) -> tuple["HeraldedErrors", Conditionals]:
        """As the other detectors see them, and what each of those errors says of the first basis."""
        own, own_numbers = self.own_basis
        rest = self.errors.masked(~own.errors.is_flipped)
        other, numbers = self.seen_as(replace(rest, observables=rest.observables[:, :0]))
        both = np.flatnonzero((numbers >= 0) & (own_numbers >= 0))
        causes, affected, pairs = distinct_pairs(numbers[both], own_numbers[both])
        given = (
            np.bincount(pairs, self.errors.probabilities[both], len(causes))
            / other.errors.probabilities[causes]
        )
        return other, Conditionals(causes, affected, weights_of(given + own.errors.probabilities[affected]))

    def seen_as(self, rows: ErrorMatrix) -> tuple["HeraldedErrors", Indices]:
        """`rows` has what a decoder sees of each error. Also gives each error's new number, or -1."""
        merged = rows.merged()
        merged = merged.rows(merged.degrees > 0)
        merged = merged.rows(np.argsort(-merged.degrees, kind="stable"))
        numbers = merged.find(rows)
        return HeraldedErrors(merged, self.by_herald.renumbered(errors=numbers)), numbers


def estimated_distance(errors: ErrorMatrix) -> int:
    """The fewest errors that a short search finds to flip an observable unseen. 1 if it finds none."""
    from qecsweep_kernels.decoders.models.logicals import logical_errors  # it loads Numba

    if not errors.observables.nnz:
        return 1
    matrices = errors.detectors.astype(np.uint8), errors.observables.astype(np.uint8)
    batches = logical_errors(*matrices, np.ones(len(errors)), np.random.default_rng(0))
    sizes = np.hstack([np.diff(batch.indptr) for batch in islice(batches, _SEARCH_BATCHES)])
    return int(sizes.min()) if len(sizes) else 1


@lru_cache(maxsize=1)
def heralded_errors(model: ErrorModel) -> HeraldedErrors:
    """They come in order of falling degree."""
    table, listed = model.table, model.listed_errors
    entries = model.is_herald[table.detectors]
    heralds, herald_errors = table.detectors[entries], table.error_of_part[table.part_of_detector[entries]]
    is_silent = np.isin(np.arange(len(listed)), herald_errors, invert=True)

    # Each part of a herald's errors becomes an error of its own.
    parts = ErrorMatrix.of_table(table.by_part(), model.num_detectors, model.num_observables).masked(
        ~model.is_herald
    )
    told = np.flatnonzero(~is_silent[table.error_of_part] & (parts.degrees > 0) & (parts.probabilities > 0))
    silent, parts = listed.rows(is_silent), parts.rows(told)
    rows = ErrorMatrix(
        csr_array(vstack([silent.detectors, parts.detectors])),
        csr_array(vstack([silent.observables, parts.observables])),
        np.r_[silent.probabilities, np.full(len(parts), unheralded_chance(silent.probabilities))],
    )
    none = np.zeros(0, np.int64)
    found, numbers = HeraldedErrors(rows, Conditionals(none, none, none)).seen_as(rows)

    # The errors of one herald exclude each other, so their chances add.
    firsts, seconds = of_one_error(herald_errors, table.error_of_part[told])
    causes, affected, pairs = distinct_pairs(heralds[firsts], numbers[len(silent) + seconds])
    chances = table.probabilities[herald_errors]
    fires, together = np.bincount(heralds, chances), np.bincount(pairs, chances[firsts], len(causes))
    # If no two of a herald's parts come together, each is weighed against the case in which none does.
    num_parts = np.bincount(firsts, minlength=len(heralds))
    alone, is_joint = (
        np.bincount(heralds, chances * (num_parts == 0)),
        np.bincount(heralds, num_parts > 1) > 0,
    )
    given = together / np.where(is_joint[causes], fires[causes], together + alone[causes])
    given += found.errors.probabilities[affected] * (1 - 2 * given.clip(max=0.5))
    return replace(found, by_herald=Conditionals(causes, affected, weights_of(given)))

"""The distance of a list of errors.

Invariant: the result is always a logical error, so its size is an upper bound. It is called exact only if
shortest paths give the same size, or if every smaller set is ruled out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from qecsweep_kernels.decoders.models.basis import basis_detectors, families
from qecsweep_kernels.decoders.models.logicals import Indices, descent, fewest_edges, logical_errors
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix, row_hashes
from qecsweep_kernels.estimators.distance.crowd import MOST_FAULTS, crowd_descents
from qecsweep_kernels.hardware.devices import Device

_SMALLEST_WINDOW, _LARGEST_WINDOW = 24, 4096  # detectors
_WINDOW_RATIO = 1.5
_WORK = 200_000  # faults that are eliminated for each size of window, at an effort of 1
_OVERHEAD = 1000  # of one elimination, in faults
_SHARED_BATCHES = 64
_CROWD = {"cpu": 8, "gpu": 1024}
_CROWDS = 8
_MOST_COMPONENTS = 4


@dataclass(frozen=True, slots=True)
class Lightest:
    errors: ErrorMatrix  # those of the logical error
    is_exact: bool


def lightest_logical_error(
    errors: ErrorMatrix, effort: float = 1, seed: int = 0, device: Device = "cpu"
) -> Lightest | None:
    """None if there is no logical error. Each error must have an effect of its own, as `merged` gives."""
    if not errors.observables.nnz:
        return None
    if (few := _one_or_two(errors)) is not None:
        return Lightest(errors.rows(few), True)
    parts, random = _parts(errors), np.random.default_rng(seed)
    best = _least(rows[path] for rows, part in parts if (path := _path(part)) is not None)
    if all(part.degrees.max() <= 2 for _, part in parts):
        return None if best is None else Lightest(errors.rows(best), True)
    ((rows, part),) = parts
    bound = max(3, _lower_bound(part))
    if (best is None or len(best) > bound) and (found := _searched(part, effort, random, device)) is not None:
        best = _least([best, rows[found]])
    return None if best is None else Lightest(errors.rows(best), len(best) == bound)


def _least(found: Iterable[Indices | None]) -> Indices | None:
    return min((each for each in found if each is not None), key=len, default=None)


def _path(errors: ErrorMatrix) -> Indices | None:
    return fewest_edges(errors.detectors, errors.observables)


def _one_or_two(errors: ErrorMatrix) -> Indices | None:
    """An error that lights no detector, or two that light the same ones and so differ in an observable."""
    if len(unseen := np.flatnonzero(errors.degrees == 0)):
        return unseen[:1]
    symptoms = row_hashes(errors.detectors, 0)
    order = np.argsort(symptoms, kind="stable")
    twins = np.flatnonzero(symptoms[order][1:] == symptoms[order][:-1])
    return order[twins[0] : twins[0] + 2] if len(twins) else None


def _parts(errors: ErrorMatrix) -> list[tuple[Indices, ErrorMatrix]]:
    """Smaller problems whose least distance is that of the whole, each with its errors' rows.

    They keep only the detectors of the observables' basis. Observables of two bases go one at a time.
    """
    family = families(errors)

    def part(whole: ErrorMatrix) -> tuple[Indices, ErrorMatrix]:
        kept = basis_detectors(whole, family)
        rows = np.flatnonzero(whole.detectors @ (~kept).astype(int) == 0)
        own = whole.rows(rows)
        return rows, replace(own, detectors=own.detectors[:, np.flatnonzero(own.is_flipped)])

    together = part(errors)
    if together[1].degrees.max() > 2 and len(together[0]) == len(errors):
        apart = []
        for index in np.unique(errors.observables.indices):
            apart.append(part(replace(errors, observables=errors.observables[:, [index]])))
            if apart[-1][1].degrees.max() > 2:
                return [together]
        return apart
    return [together]


def _lower_bound(errors: ErrorMatrix) -> int:
    """Without some detectors a logical error is still one. So if the rest are a graph, its paths are a bound.

    The detectors that stay are a component of the edges, as a honeycomb code has two.
    """
    edges = errors.detectors[errors.degrees == 2]
    _, component = connected_components(edges.T @ edges, directed=False)
    bounds = []
    for index in np.unique(errors.observables.indices):
        own = replace(errors, observables=errors.observables[:, [index]])
        flipping = own.detectors[(own.degrees <= 2) & (np.diff(own.observables.indptr) > 0)]
        masks = [component == each for each in np.unique(component[flipping.indices])[:_MOST_COMPONENTS]]
        graphs = (each.merged() for each in map(own.masked, masks) if each.degrees.max() <= 2)
        paths = [path for graph in graphs if (path := _path(graph)) is not None]
        if not paths:
            return 0
        bounds.append(max(map(len, paths)))
    return min(bounds, default=0)


def _fewest(batches: Iterator[csr_array]) -> Indices | None:
    return _least(sets[[np.diff(sets.indptr).argmin()]].indices for sets in batches if sets.shape[0])


def _searched(
    errors: ErrorMatrix, effort: float, random: np.random.Generator, device: Device
) -> Indices | None:
    shared = logical_errors(errors.detectors, errors.observables, np.ones(len(errors)), random)
    found = [_fewest(islice(shared, 3 + int(_SHARED_BATCHES * effort)))]
    count, size = errors.detectors.shape[1], _SMALLEST_WINDOW
    while size <= min(_WINDOW_RATIO * count, _LARGEST_WINDOW):
        found.append(_fewest(_in_windows(errors, size, effort * _WORK, random)))
        size = int(size * _WINDOW_RATIO)
    if (best := _least(found)) is None:
        return None
    lit = errors.detectors[best].indices
    near = _inside(errors, int(lit.min()) - len(lit), int(lit.max()) + len(lit) + 1)
    if len(best) > 3 and len(near) <= MOST_FAULTS:
        for _ in range(round(_CROWDS * effort)):
            other = near[crowd_descents(errors.rows(near), _CROWD[device], random, device)]
            best = other if 0 < len(other) < len(best) else best
    return best


def _in_windows(
    errors: ErrorMatrix, size: int, work: float, random: np.random.Generator
) -> Iterator[csr_array]:
    """Detectors come in order of time. Light errors span few rounds, and are far easier to find there."""
    weights, last = np.ones(len(errors)), max(errors.detectors.shape[1] - size, 0)
    while work > 0:
        # The two ends are tried more often, as the first and the last round differ from the others.
        first = int(np.clip(random.integers(-size, last + size + 1), 0, last))
        usable = _inside(errors, first, first + size)
        own = errors.rows(usable)
        work -= _OVERHEAD + len(errors) / 16
        if not own.observables.nnz:
            continue
        # A hook lights many detectors and does the work of several faults, so heavy faults come early.
        ranks = random.uniform(-0.4, 0) * own.degrees.astype(np.float64)
        for found in descent(own.detectors, own.observables, weights[usable], ranks, 2, 3, random):
            work -= _OVERHEAD + len(usable) * (1 + size / 512)
            if not found.shape[0]:
                break
            yield csr_array((found.data, usable[found.indices], found.indptr), (found.shape[0], len(errors)))


def _inside(errors: ErrorMatrix, first: int, end: int) -> Indices:
    places = np.arange(errors.detectors.shape[1])
    return np.flatnonzero(errors.detectors @ ((places < first) | (places >= end)).astype(int) == 0)

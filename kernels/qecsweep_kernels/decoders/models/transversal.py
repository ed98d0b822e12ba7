"""A graph for each observable, in a model whose transversal gates leave errors on three detectors.

Errors of two detectors join them into *blocks*: one basis of one patch, from one gate to the next. An
observable's *region* is the blocks in which a chain of errors can flip it unseen. A fault at a gate lights
three blocks, but just two of any region. So each region can be matched by itself.

Invariant: a region has no boundary that the code lacks, and sees every error that flips its observables.
"""

from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.basis import families
from qecsweep_kernels.decoders.models.edges import parity_classes
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.shots.bits import word_count

Mask = NDArray[np.bool_]
Numbers = tuple[int, ...]
Part = tuple[Numbers, frozenset[int]]  # its detectors and its observables

_IN_REGION = -1  # in place of a block's label
_MOST_SPLIT = 10  # detectors of one error


class _Unmatchable(Exception):
    pass


def graphs_by_observable(errors: ErrorMatrix) -> str | None:
    """The text of a decomposed model, or None. It has a copy of all detectors, in whole words, for a region.

    Outside its region a copy holds each block by itself, as hints for the first pass of correlated matching.
    """
    blocks, stride = families(errors.rows(errors.degrees <= 2)), 64 * word_count(errors.detectors.shape[1])
    regions, copy_of = np.unique(_regions(errors, blocks), axis=0, return_inverse=True)
    lines = [f"detector D{len(regions) * stride - 1}", f"logical_observable L{len(copy_of) - 1}"]
    try:
        for copy, region in enumerate(regions):
            own = csr_array(errors.observables * (copy_of.ravel() == copy))
            own.eliminate_zeros()
            lines += _lines(
                ErrorMatrix(errors.detectors, own, errors.probabilities), blocks, region, copy * stride
            )
    except _Unmatchable:
        return None
    return "\n".join(lines) if regions.any() else None


def _regions(errors: ErrorMatrix, blocks: Indices) -> Mask:
    """By observable and detector."""
    edges, count = errors.rows((errors.degrees == 1) | (errors.degrees == 2)), len(blocks)
    starts, stops = edges.detectors.indptr[:-1], edges.detectors.indptr[1:]
    first, last = edges.detectors.indices[starts], edges.detectors.indices[stops - 1]
    is_inside = blocks[first] == blocks[last]
    # Each block has a boundary of its own, which follows the detectors.
    ends = np.column_stack([first, np.where(first == last, count + blocks[first], last)])[is_inside]
    flips = edges.observables[is_inside].toarray().T == 1
    classes = [parity_classes(ends.astype(np.int64), flipped, 2 * count)[:count] for flipped in flips]
    return np.array([even == odd for even, odd in map(np.transpose, classes)], bool).reshape(-1, count)


def _lines(errors: ErrorMatrix, blocks: Indices, region: Mask, offset: int) -> Iterator[str]:
    splitter = _Splitter(errors, region)
    labels = np.where(region, _IN_REGION, blocks).tolist()

    @cache
    def text(part: Part) -> str:
        return " ".join([*(f"D{offset + index}" for index in part[0]), *(f"L{index}" for index in part[1])])

    for (detectors, flips), chance in zip(_parts(errors), errors.probabilities.tolist(), strict=True):
        groups = groupby(sorted(detectors, key=labels.__getitem__), labels.__getitem__)
        by_label = {label: tuple(members) for label, members in groups}
        seen = by_label.pop(_IN_REGION, ())
        if detectors and (pieces := splitter.split((seen, flips))) is None:
            raise _Unmatchable
        hints = [(members, frozenset[int]()) for members in by_label.values() if len(members) <= 2]
        if detectors and (parts := [*(pieces or ()), *hints]):
            yield f"error({chance!r}) {' ^ '.join(map(text, parts))}"


def _parts(errors: ErrorMatrix) -> Iterator[Part]:
    def rows(matrix: csr_array) -> Iterator[list[int]]:
        indices = matrix.indices.tolist()
        return (indices[start:stop] for start, stop in pairwise(matrix.indptr.tolist()))

    return zip(map(tuple, rows(errors.detectors)), map(frozenset, rows(errors.observables)), strict=True)


def _joins_two_sides(edges: ErrorMatrix) -> Mask:
    """The pairs of boundary edges, such as a Y at a corner, that as one edge would close a logical loop.

    Gaps need a graph without such loops. Edges are joined one by one, those pairs last, likeliest first.
    """
    family, parts = families(edges).tolist(), list(_parts(edges))
    is_pair = np.array([family[detectors[0]] != family[detectors[-1]] for detectors, _ in parts], bool)
    parents: dict[int, tuple[int, frozenset[int]]] = {}

    def root(node: int) -> tuple[int, frozenset[int]]:
        """And the observables on the way to it."""
        flips, start = frozenset[int](), node
        while node in parents:
            node, flips = parents[node][0], flips ^ parents[node][1]
        if node != start:
            parents[start] = node, flips
        return node, flips

    closes = np.zeros(len(edges), bool)
    for edge in np.lexsort((-edges.probabilities, is_pair)).tolist():
        if len((part := parts[edge])[0]) == 2:
            (one, to_one), (other, to_other) = map(root, part[0])
            if one != other:
                parents[one] = other, to_one ^ to_other ^ part[1]
            closes[edge] = one == other and to_one ^ to_other != part[1]
    return np.asarray(closes & is_pair)


class _Splitter:
    """Writes what an error does to a region as the likeliest set of that region's edges."""

    def __init__(self, errors: ErrorMatrix, region: Mask) -> None:
        seen = errors.masked(region)
        edges = seen.rows((seen.degrees == 2) | (seen.degrees == 1) & (errors.degrees == 1)).merged()
        self._edges: dict[Numbers, list[tuple[frozenset[int], float]]] = {}
        kept = edges.rows(~_joins_two_sides(edges))
        for (detectors, flips), chance in zip(_parts(kept), kept.probabilities.tolist(), strict=True):
            self._edges.setdefault(detectors, []).append((flips, chance))
        self._likeliest = cache(self._search)

    def split(self, part: Part) -> tuple[Part, ...] | None:
        return self._likeliest(part)[1] if len(part[0]) <= _MOST_SPLIT else None

    def _search(self, part: Part) -> tuple[float, tuple[Part, ...] | None]:
        detectors, flips = part
        if not detectors:
            return (0.0, None) if flips else (1.0, ())
        if any(own == flips for own, _ in self._edges.get(detectors, ())):
            return max(chance for own, chance in self._edges[detectors] if own == flips), (part,)
        best: tuple[float, tuple[Part, ...] | None] = 0.0, None
        for edge in (detectors[:1], *((detectors[0], other) for other in detectors[1:])):
            rest = tuple(index for index in detectors if index not in edge)
            for own, chance in self._edges.get(edge, ()):
                others, pieces = self._likeliest((rest, flips ^ own))
                if pieces is not None and chance * others >= best[0]:
                    best = chance * others, ((edge, own), *pieces)
        return best

"""Many descents at once, by the decoders' ordered statistics, which a GPU runs a block to a descent.

A random parity of the observables is one more check, and the only one that is lit. Whatever explains that
syndrome is a logical error.
"""

from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from qecsweep_kernels.decoders.belief.graph import MAX_MARGINAL, TannerGraph
from qecsweep_kernels.decoders.belief.ordered import DeviceOrdered, HostOrdered
from qecsweep_kernels.decoders.models.logicals import Indices
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.shots.bits import from_words, pack
from qecsweep_kernels.shots.records import on_host

MOST_FAULTS = 8192  # a solution comes back as a prediction, from a table with a bit for each pair of faults
_STEPS = 12
_PAIRED = 16  # the `order` of the sweep
_UNIT = 32  # the rank that a fault loses for each of its detectors that the last solution did not touch


def crowd_descents(errors: ErrorMatrix, count: int, random: np.random.Generator, device: Device) -> Indices:
    """The lightest logical error of `count` descents, or no faults. It is the same on both devices."""
    xp: Any = import_module("cupy" if device == "gpu" else "numpy")
    detectors = errors.detectors[:, np.flatnonzero(errors.is_flipped)]
    parity = errors.observables @ random.integers(2, size=errors.observables.shape[1]) % 2
    if not parity.any():
        parity = errors.observables[:, [errors.observables.indices[0]]].toarray().ravel()
    graph = _graph(hstack([detectors, csr_array(parity[:, None])], "csr"))
    solver = DeviceOrdered(graph, _PAIRED, xp) if device == "gpu" else HostOrdered(graph, _PAIRED)
    syndromes = xp.asarray(np.tile(pack(np.arange(graph.num_checks) == graph.num_checks - 1), (count, 1)))
    weights = xp.ones((count, len(errors)), np.int16)
    (lit, is_lit), (causes, is_cause) = (
        map(xp.asarray, _padded(m)) for m in (detectors, detectors.T.tocsr())
    )
    ranks = (random.uniform(-0.4, 0, (count, 1)) * _UNIT * errors.degrees).astype(np.int16)
    far, best = xp.zeros((count, len(errors)), np.int16), np.zeros(0, np.intp)
    for _ in range(_STEPS):
        noisy = xp.asarray(ranks + random.integers(2 * _UNIT, size=ranks.shape, dtype=np.int16))
        marginals = (noisy + _UNIT * far).clip(-MAX_MARGINAL, MAX_MARGINAL).astype(np.int16)
        solutions, unsolved = solver.run(syndromes, marginals, weights)
        if unsolved.any():  # then all are, as no logical error has this parity
            break
        chosen = from_words(solutions, len(errors), False, xp)
        lightest = np.flatnonzero(on_host(chosen[int(chosen.sum(axis=1).argmin())]))
        best = lightest if not len(best) or len(lightest) < len(best) else best
        is_touched = (chosen[:, causes] & is_cause).any(axis=2)
        far = (~is_touched[:, lit] & is_lit).sum(axis=2)
    return best


def _graph(checks: csr_array) -> TannerGraph:
    """Each fault is an observable of its own. Ordered statistics read none of the fields that are ones."""
    ones = np.ones(checks.shape[0], np.int32)
    return TannerGraph(
        checks=checks.sorted_indices(),
        detectors=np.arange(checks.shape[1], dtype=np.int32),
        flips=pack(np.eye(len(ones), dtype=bool)),
        scale=1,
        priors=ones.astype(np.int16),
        weights=ones,
        salts=ones.astype(np.uint16),
        classes=ones.astype(np.uint32),
    )


def _padded(matrix: csr_array) -> tuple[Any, Any]:
    """Each row's columns, in rows of one length, and which of those places are real."""
    degrees = np.diff(matrix.indptr)
    is_real = np.arange(degrees.max(initial=1)) < degrees[:, None]
    columns = np.zeros(is_real.shape, np.int32)
    columns[is_real] = matrix.indices
    return columns, is_real

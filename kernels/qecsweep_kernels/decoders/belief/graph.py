"""The Tanner graph in the integers that both devices compute with.

Invariant: no sum leaves ±2047, where half-precision floats are exact, so the GPU's floats and the CPU's
integers agree bit for bit. No prior is negative: an error likelier than 1/2 is taken to have happened.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.shots.bits import Words, pack

MAX_MESSAGE = 255
MAX_MARGINAL = 767  # a marginal is clipped after every third message that is added to it
MAX_PRIOR = 240
TYPICAL_PRIOR = 48  # min-sum has no scale of its own, so the errors that happen set one
ONE = 256  # memory strengths and the scaling of messages are in these parts
WEIGHT_PARTS = 16  # solutions are weighed more finely than messages


@dataclass(frozen=True, slots=True, eq=False)
class TannerGraph:
    """Errors come in order of falling degree."""

    checks: csr_array  # (errors, checks)
    detectors: NDArray[np.int32]  # of each check
    inverted: NDArray[np.uint8]  # whether the errors taken to have happened flip each check
    chances: NDArray[np.float64]
    priors: NDArray[np.int16]
    weights: NDArray[np.int32]
    salts: NDArray[np.uint16]  # with a leg's number, these give the memory strengths
    flips: Words  # (errors, words of observables)
    classes: NDArray[np.uint32]  # a linear hash of `flips`
    flip_offset: Words

    @property
    def num_errors(self) -> int:
        return len(self.priors)

    @property
    def num_checks(self) -> int:
        return len(self.detectors)

    def padded_checks(self, filler: int) -> NDArray[np.int32]:
        """Each error's checks, in rows of one length."""
        degrees = np.diff(self.checks.indptr)
        rows = np.full((self.num_errors, degrees.max(initial=1)), filler, np.int32)
        rows[np.arange(rows.shape[1]) < degrees[:, None]] = self.checks.indices
        return rows


def tanner_graph(errors: ErrorMatrix, detectors: NDArray[np.int64]) -> TannerGraph:
    errors = ErrorMatrix(errors.detectors[:, detectors], errors.observables, errors.probabilities).merged()
    happened = (errors.probabilities > 0.5).astype(np.int64)
    inverted, flip_offset = happened @ errors.detectors % 2, happened @ errors.observables % 2
    errors = errors.rows((errors.degrees > 0) & (errors.probabilities < 1))
    errors = errors.rows(np.argsort(-errors.degrees, kind="stable"))
    chances = np.minimum(errors.probabilities, 1 - errors.probabilities)
    ratios = np.log1p(-chances) - np.log(chances)
    typical = np.average(ratios, weights=chances) if ratios.any() else 1.0
    scaled = ratios * TYPICAL_PRIOR / typical
    flips = errors.observables.astype(bool).toarray()
    names = np.random.PCG64(0).random_raw(len(ratios) + flips.shape[1])
    classes = np.zeros(len(ratios), np.uint32)
    rows, columns = flips.nonzero()
    np.bitwise_xor.at(classes, rows, names[len(ratios) + columns].astype(np.uint32))
    return TannerGraph(
        checks=errors.detectors,
        detectors=detectors.astype(np.int32),
        inverted=inverted.astype(np.uint8),
        chances=chances,
        priors=np.rint(scaled).clip(1, MAX_PRIOR).astype(np.int16),
        weights=np.rint(scaled * WEIGHT_PARTS).clip(1, 2**14).astype(np.int32),
        salts=names[: len(ratios)].astype(np.uint16),
        flips=pack(flips),
        classes=classes,
        flip_offset=pack(flip_offset == 1),
    )

"""The Tanner graph in the integers that both devices compute with.

Invariant: no sum leaves ±2047, where half-precision floats are exact, so the GPU's floats and the CPU's
integers agree bit for bit.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.conditionals import PER_NAT, weights_of
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors
from qecsweep_kernels.decoders.models.matrix import column_hashes, row_hashes
from qecsweep_kernels.shots.bits import Words, pack
from qecsweep_kernels.shots.records import DeviceArray

MAX_MESSAGE = 255
MAX_MARGINAL = 767  # a marginal is clipped after every third message that is added to it
MAX_PRIOR = 240
TYPICAL_PRIOR = 48  # min-sum has no scale of its own, so the errors that happen set one
ONE = 256  # memory strengths and the scaling of messages are in these parts
WEIGHT_PARTS = 16  # solutions are weighed more finely than messages
MAX_WEIGHT = 2**14
SCALE_SHIFT = 12


@dataclass(frozen=True, slots=True, eq=False)
class TannerGraph:
    """Errors come in order of falling degree."""

    checks: csr_array  # (errors, checks)
    detectors: NDArray[np.int32]  # of each check
    scale: int  # see `relay_weights`
    priors: NDArray[np.int16]
    weights: NDArray[np.int32]
    salts: NDArray[np.uint16]  # with a leg's number, these give the memory strengths
    flips: Words  # (errors, words of observables)
    classes: NDArray[np.uint32]  # a linear hash of `flips`, in 30 bits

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


@lru_cache(maxsize=4)
def tanner_graph(heralded: HeraldedErrors) -> TannerGraph:
    errors = heralded.errors
    detectors = np.flatnonzero(errors.is_flipped)
    scale = round(TYPICAL_PRIOR * WEIGHT_PARTS * 2**SCALE_SHIFT / (heralded.typical_weight * PER_NAT))
    weights = relay_weights(weights_of(errors.probabilities), scale)
    return TannerGraph(
        checks=errors.detectors[:, detectors].sorted_indices(),
        detectors=detectors.astype(np.int32),
        scale=scale,
        priors=((weights + WEIGHT_PARTS // 2) // WEIGHT_PARTS).clip(1, MAX_PRIOR),
        weights=weights.astype(np.int32),
        salts=column_hashes(len(errors), 0).astype(np.uint16),
        flips=pack(errors.observables.astype(bool).toarray()),
        classes=(row_hashes(errors.observables, 1) >> 34).astype(np.uint32),
    )


def relay_weights(weights: DeviceArray, scale: int) -> DeviceArray:
    """From parts of `PER_NAT` to those in which a typical fault has `TYPICAL_PRIOR` times `WEIGHT_PARTS`."""
    most = (MAX_WEIGHT << SCALE_SHIFT) // scale
    return (weights.clip(0, most) * scale >> SCALE_SHIFT).clip(1, None).astype(np.int16)

"""Pairs of detectors that fire together, though no error of the model flips both.

If the model's errors are all that happens, such a pair is independent. Each gets Fisher's exact test, at a
level that makes the chance of any false report at most `FALSE_ALARM`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import triu

from qecsweep_kernels.estimators.learning.parities import count_parities
from qecsweep_kernels.estimators.learning.structure import Structure
from qecsweep_kernels.estimators.learning.subsets import DetectorSets
from qecsweep_kernels.shots.records import ShotReader

FALSE_ALARM = 0.01
MAX_PAIRS = 4 * 10**6


@dataclass(frozen=True, slots=True)
class Correlation:
    first: int
    second: int
    chance: float  # of an error on just these two that would explain it
    sigmas: float


@dataclass(frozen=True, slots=True)
class Correlations:
    missing: list[Correlation]  # the strongest first
    tested: int
    reach: int | None  # the largest difference of two detectors' numbers, if not all pairs were tested


def missing_correlations(structure: Structure, reader: ShotReader) -> Correlations:
    from scipy.stats import hypergeom  # it takes half a second to import

    count = structure.detectors.shape[1]
    reach = count - 1 if count**2 <= 2 * MAX_PAIRS else max(MAX_PAIRS // count, 1)
    firsts, steps = np.nonzero(np.arange(count)[:, None] + np.arange(reach + 1) < count)
    seconds = firsts + steps
    counts = count_parities(reader, DetectorSets(1 + (steps > 0), seconds), blocks=4)
    odd, shots = counts.odd.sum(axis=0, dtype=np.int64), int(counts.shots.sum())

    joined = triu(structure.detectors.T @ structure.detectors, format="coo")
    is_joined = np.isin(firsts * count + seconds, joined.row.astype(np.int64) * count + joined.col)
    pairs, fired = np.flatnonzero((steps > 0) & ~is_joined), odd[steps == 0]
    one, other = fired[firsts[pairs]], fired[seconds[pairs]]
    both, (p, q) = (one + other - odd[pairs]) // 2, (one / shots, other / shots)
    with np.errstate(invalid="ignore", divide="ignore"):
        sigmas = (both - shots * p * q) / np.sqrt(shots * p * q * (1 - p) * (1 - q))
        product = (1 - 2 * p) * (1 - 2 * q) / (1 - 2 * odd[pairs] / shots)
        chances = (1 - np.sqrt(product.clip(0, 1))) / 2
    likely = np.flatnonzero(sigmas > 2)
    tails = hypergeom.sf(both[likely] - 1, shots, one[likely], other[likely])
    found = likely[tails * len(pairs) < FALSE_ALARM]
    missing = [
        Correlation(
            int(firsts[pairs[row]]), int(seconds[pairs[row]]), float(chances[row]), float(sigmas[row])
        )
        for row in found[np.argsort(-sigmas[found])]
    ]
    return Correlations(missing, len(pairs), reach if reach < count - 1 else None)

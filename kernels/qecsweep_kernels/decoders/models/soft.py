"""Soft readout as heralds, so that every decoder that takes those gets each shot's own priors.

A measurement's *doubt* is the chance that it was misread. Measurements that flip the same outputs form a
group, whose doubts are joined. Each group has a herald for each of `LEVELS` sizes of doubt, and in a shot
the nearest one fires.
"""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from qecsweep_kernels.circuit.contents import DETECTORS, contents_of, records_appended
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, rewritten, unrolled, written
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.edges import groups_by_first_member
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import error_model
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.decoders.models.text import with_probabilities
from qecsweep_kernels.errors import CircuitError, InputError
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.conversion import records_read
from qecsweep_kernels.shots.records import DeviceArray

REVISION = 1  # raise it with any change to the levels, or to the sampler's draws of doubts
# The log-odds of each level. They are closest where a readout is doubtful enough to decide a shot.
_LOG_ODDS = np.r_[np.arange(0.125, 5, 0.25), np.arange(5.25, 8, 0.5), 8.5, 9.5, 11, 13, 16, 20][::-1]
LEVELS = len(_LOG_ODDS)  # 32, so that a group's heralds are half a word
DOUBTS: Floats = expit(-_LOG_ODDS)  # ascending
_BOUNDS: Floats = expit(-(_LOG_ODDS[1:] + _LOG_ODDS[:-1]) / 2)
_NEGLIGIBLE = 0.05  # of the chance that other noise gives the same error. Such a doubt has no herald
_HERALD_CHANCE = 1e-3  # only the ratio of a herald's two cases counts
_LEAST_LEFT = 0.05  # of a learned rate, once the mean doubt is taken out of it


def _measures(instruction: Instruction) -> bool:
    return GATES[instruction.name].kind in (Kind.MEASURE, Kind.MEASURE_RESET)


def misread_chances(circuit: Circuit) -> Floats:
    """The p of each record's M(p)."""
    refuse_stream(circuit, "Soft readout")
    chances: list[float] = []
    for item in unrolled(circuit):
        chances += [item.args[0] if item.args and _measures(item) else 0.0] * records_appended(item)
    return np.array(chances)


def without_misreads(circuit: Circuit) -> Circuit:
    return rewritten(circuit, lambda item: [replace(item, args=()) if _measures(item) else item])


def check_circuit(circuit: Circuit) -> None:
    """A misread must do nothing but flip the outputs that name its record."""
    if has_leakage(circuit) or contents_of(circuit).num_exp_vals:
        raise InputError("Soft readout takes no leakage, loss or EXP_VAL. Remove those, or read hard bits.")
    for item in written(circuit):
        is_output = item.name in (*DETECTORS, "OBSERVABLE_INCLUDE")
        if not is_output and any(isinstance(target, Record) for target in item.targets):
            raise CircuitError(
                f"Under soft readout only detectors and observables may read a record, and not {item.name}. "
                "Remove it, or read hard bits.",
                item.line,
            )


class SoftReadout:
    def __init__(self, circuit: Circuit, model: Circuit | str, records: Indices | None = None) -> None:
        """These `records` have doubts, or else all. They replace the M(p) of a `model` that is a circuit."""
        check_circuit(circuit)
        self._detectors = detectors = contents_of(circuit).num_detectors
        read = csr_array(records_read(circuit).T)
        self.num_measurements = int(read.shape[0])
        each = ErrorMatrix(read[:, :detectors], read[:, detectors:], np.zeros(read.shape[0]))
        seen = np.flatnonzero(each.degrees)
        seen = seen if records is None else np.intersect1d(seen, records)
        firsts, groups = groups_by_first_member(each.keys[seen])
        self._effects, self._model = each.rows(seen[firsts]), model
        # Step k joins each group's k-th measurement to it.
        self.steps: list[tuple[Indices, Indices]] = []
        while len(seen):
            own, places = np.unique(groups, return_index=True)
            self.steps.append((own, seen[places]))
            seen, groups = np.delete(seen, places), np.delete(groups, places)

    @property
    def groups(self) -> int:
        return len(self._effects)

    @property
    def num_detectors(self) -> int:
        """With the heralds, which begin at a word of their own."""
        return 64 * word_count(self._detectors) + LEVELS * self.groups

    @cached_property
    def base(self) -> str:
        """The .dem of all other noise."""
        source = self._model if isinstance(self._model, str) else without_misreads(self._model)
        return str(error_model(source, "decomposed", False).dem.flattened())

    @cached_property
    def least_levels(self) -> Indices:
        """Of each group's heralds."""
        others = error_model(self.base, "decomposed", False).merged_errors
        chances = np.append(others.probabilities, 0)[others.find(self._effects)]
        return np.asarray(np.searchsorted(DOUBTS, _NEGLIGIBLE * chances))

    def with_heralds(self, base: str) -> str:
        def names(matrix: csr_array, letter: str) -> list[str]:
            words = [f" {letter}{index}" for index in matrix.indices.tolist()]
            return ["".join(words[start:end]) for start, end in pairwise(matrix.indptr.tolist())]

        lines, first = [base, f"detector D{self.num_detectors - 1}"], 64 * word_count(self._detectors)
        cases = [
            (f"error({_HERALD_CHANCE * (1 - q)!r})", f"error({_HERALD_CHANCE * q!r})")
            for q in DOUBTS.tolist()
        ]
        effects = zip(names(self._effects.detectors, "D"), names(self._effects.observables, "L"), strict=True)
        for group, (detectors, observables) in enumerate(effects):
            for level in range(self.least_levels[group], LEVELS):
                (right, wrong), herald = cases[level], first + LEVELS * group + level
                lines.append(f"{right} D{herald}\n{wrong} D{herald} ^{detectors}{observables}")
        return "\n".join(lines)

    def without_mean_doubts(self, learned: str, means: Floats) -> str:
        """A model that was learned from hard bits holds each group's mean doubt, which would count twice."""
        model = error_model(learned, "decomposed", False)
        chances = model.table.probabilities.copy()
        rows = model.listed_errors.find(self._effects)
        rows, means = rows[rows >= 0], means[rows >= 0].clip(max=0.499)
        chances[rows] = np.maximum((chances[rows] - means) / (1 - 2 * means), _LEAST_LEFT * chances[rows])
        rounded = (float(f"{chance:.5g}") for chance in chances.tolist())
        return with_probabilities(model.dem, lambda _: next(rounded))


class Heralding:
    """From a batch's doubts to its heralds, on either device."""

    def __init__(self, soft: SoftReadout, xp: Any) -> None:
        self.xp, self.width = xp, soft.num_measurements
        self._groups, self._bounds = soft.groups, xp.asarray(_BOUNDS)
        self._steps = [(xp.asarray(groups), xp.asarray(columns)) for groups, columns in soft.steps]
        self._least = xp.asarray(soft.least_levels)

    def joined(self, doubts: DeviceArray) -> DeviceArray:
        """The chance that an odd number of each group's measurements were misread."""
        joined = doubts[:, self._steps[0][1]] if self._steps else doubts[:, :0]
        for groups, columns in self._steps[1:]:
            one, other = joined[:, groups], doubts[:, columns]
            joined[:, groups] = one + other - 2 * one * other
        return joined

    def appended(self, detectors: DeviceArray, doubts: DeviceArray) -> DeviceArray:
        xp, shots = self.xp, len(detectors)
        levels = xp.searchsorted(self._bounds, xp.ascontiguousarray(self.joined(doubts)))
        halves = xp.zeros((shots, self._groups + self._groups % 2), np.uint32)
        halves[:, : self._groups] = (levels >= self._least).astype(np.uint32) << levels.astype(np.uint32)
        words = halves.ravel().view(np.uint64).reshape(shots, halves.shape[1] // 2)
        return xp.concatenate([detectors, words], axis=1)

"""The error model of any number of passes, from that of a few, with its detectors as on the tape.

An error belongs to the pass of its herald, or else of its first detector. One period of them, from the middle
of the short copy, is repeated.
"""

from dataclasses import replace

import numpy as np

from qecsweep_kernels.circuit.long_loop import SAMPLE_PASSES
from qecsweep_kernels.circuit.size import long_loop
from qecsweep_kernels.decoders.models.edges import BOUNDARY, components
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel, ListedModel
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices, Run, joined
from qecsweep_kernels.decoders.models.windows import Timeline
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import Stage
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.streams.absences import absence_passes
from qecsweep_kernels.estimators.scoring.streams.repetition import Repetition, no_repeat
from qecsweep_kernels.estimators.scoring.streams.tape import Tape


class LongModel:
    def __init__(self, tape: Tape, repetition: Repetition, spec: DecoderSpec, stage: Stage) -> None:
        """`stage` is the one that decodes its windows."""
        loop, period = tape.loop, repetition.period
        self._tape, self._repetition = tape, repetition
        self.absence = absence_passes(
            loop, spec.abilities.view_of(spec.error_model(loop.sample)).ties_to_heralds
        )
        # So many passes from either end of the loop, and from an error's own, nothing differs.
        self.margin = 2 * repetition.span + 2 + self.absence
        lacking = max(2 * (self.margin + period) - loop.sample_passes, 0)
        self.passes = loop.sample_passes + lacking + -lacking % SAMPLE_PASSES  # of the short copy
        self.first_repeated = self.passes - self.margin - period

        if long_loop(copy := loop.with_passes(self.passes)):
            raise InputError(
                f"A stream's model needs {self.passes} passes of this loop written out, which are too many. "
                "Use fewer rounds, or bring any leaked or lost qubits back sooner."
            )
        model = spec.error_model(copy)
        if self.absence:
            horizon = self.absence * loop.records_per_pass
            model = spec.abilities.view_of(replace(model, herald_horizon=horizon))
        self._original, self._observables = model, model.num_observables
        table, places = _as_read_by(stage, model), np.concatenate(tape.places(self.passes))
        owners = _owners(table, model.is_herald, tape.pass_of(places, self.passes))
        table = replace(table, detectors=places[table.detectors])

        def of_passes(first: int, end: int) -> ErrorTable:
            return table.of_errors(np.flatnonzero((owners >= first) & (owners < end)))

        first, end = self.first_repeated, self.first_repeated + period
        self._parts = of_passes(-1, first), of_passes(first, end), of_passes(end, self.passes + 1)
        self._heralds = places[np.flatnonzero(model.is_herald)]
        earlier = joined([Run(of_passes(first - period, first), period * tape.pass_bits)])
        if not np.array_equal(self._distinct_parts(earlier), self._distinct_parts(self._parts[1])):
            raise no_repeat(period)

    def timeline(self, passes: int) -> Timeline:
        """All that comes before the loop is in the first layer, and all that follows it in the last."""
        tape, period, first = self._tape, self._repetition.period, self.first_repeated
        further, step = (passes - self.passes) // period, period * tape.pass_bits
        head, repeated, tail = self._parts
        table = joined([Run(head, 0), Run(repeated, 0, further + 1, step), Run(tail, further * step)])
        listed, owners = ListedModel(table, self._observables), tape.pass_of(self._heralds, self.passes)
        heralds = np.r_[
            self._heralds[owners < first],
            (
                self._heralds[(owners >= first) & (owners < first + period)] + step * np.c_[: further + 1]
            ).ravel(),
            self._heralds[owners >= first + period] + further * step,
        ]
        layers = tape.pass_of(np.arange(listed.num_detectors), passes).clip(0) // self._repetition.span
        model = ErrorModel(listed, self._original.form, known_heralds=tuple(heralds.tolist()))
        return Timeline(model, layers, tape.cell_bits, self._original)

    def _distinct_parts(self, table: ErrorTable) -> np.ndarray:
        bits = self._tape.length(self.passes + self._repetition.period) * self._tape.cell_bits
        return np.unique(ErrorMatrix.of_table(table.by_part(), bits, self._observables).keys)


def _as_read_by(stage: Stage, model: ErrorModel) -> ErrorTable:
    """Plain matching reads only the edges that lead to an observable, which are a tenth of the model."""
    if not stage.abilities.reads_only_edges or model.is_herald.any():
        return model.table
    ends, errors = model.edges.ends, model.merged_errors
    labels = components(ends[ends[:, 1] != BOUNDARY], model.num_detectors)[ends[:, 0]]
    is_read = np.isin(labels, labels[np.diff(errors.observables.indptr) > 0])
    return errors.rows(is_read).table() if is_read.any() else model.table


def _owners(table: ErrorTable, is_herald: np.ndarray, passes: Indices) -> Indices:
    """By error, its pass, from those of the detectors. An error with no detector has none: -2."""
    errors, told = table.error_of_part[table.part_of_detector], is_herald[table.detectors]
    owners = np.full(len(table.probabilities), -2)
    starts = np.flatnonzero(np.diff(errors, prepend=-1))
    owners[errors[starts]] = np.minimum.reduceat(passes[table.detectors], starts)
    owners[errors[told]] = passes[table.detectors[told]]
    return owners

"""One circuit's counts and shots, in this process."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep.inputs.values import whole_number
from qecsweep.points.in_process import CircuitOrModel, open_sampler, point_of, sampled_source
from qecsweep.points.settings import Score, checked_settings
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.circuit.task import Precision
from qecsweep_kernels.errors import located
from qecsweep_kernels.estimators.scoring.arrays import batch_rows, record_columns, scored_columns
from qecsweep_kernels.shots.collection import Columns, collected
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import Shots


class Sampler:
    """Samples a circuit (text or a `stim.Circuit`) or a `stim.DetectorErrorModel`, with a config's settings.

    Shot i depends on the seed, the circuit and i alone, so `counts` and `sample` agree shot for shot, and
    disjoint ranges can be sampled anywhere and added. `decoder_model` is a Clifford circuit or a
    `stim.DetectorErrorModel`. A bad circuit raises `CircuitError`, and a bad setting `InputError`.
    """

    def __init__(
        self,
        circuit: CircuitOrModel,
        *,
        postselect: str | int | Sequence[int] = "none",
        postselect_observables: int | Sequence[int] = (),
        decoder: Any = "none",
        decoder_model: CircuitOrModel | None = None,
        gaps: bool = False,
        min_gap: int = 0,
        combinations: bool = False,
        score: Score = "observables",
        observables: int | Sequence[int] | None = None,
        reference: str | Sequence[int] = "noiseless",
        precision: Precision = "double",
        leakage: Mapping[str, Any] | None = None,
        measurements: bool = False,
        soft_readout: bool = False,
        seed: int | None = None,
        device: str = "auto",
    ) -> None:
        settings = checked_settings(
            postselect=postselect,
            postselect_observables=postselect_observables,
            gaps=bool(gaps),
            min_gap=min_gap,
            combinations=combinations,
            score=score,
            observables=observables,
            reference=reference,
            precision=precision,
            leakage=leakage,
            seed=seed,
        )
        point = point_of(
            sampled_source(circuit, settings, measurements, bool(soft_readout)),
            settings,
            decoder,
            {},
            decoder_model,
        )
        self._engine, self._counter, self._seed = open_sampler(point, settings.seed, device)
        self._circuit, self._decoder, self._next_shot = point.task.circuit, point.decoder, 0

    @property
    def seed(self) -> int:
        """As given, or as drawn."""
        return self._seed

    @property
    def reference(self) -> NDArray[np.bool_]:
        """The bits that are XORed into each shot's detectors, then into its observables."""
        refuse_stream(self._circuit, "Sampler.reference")
        return np.array(self._engine.program.reference, np.bool_)

    def counts(self, shots: int, shot_offset: int | None = None) -> Counts:
        """Tally `shots` attempts from `shot_offset`, or else from where the last call ended."""
        shots, first = self._range(shots, shot_offset)
        counts = self._counter.counts(shots, first)
        self._next_shot = first + shots
        return counts

    def sample(
        self, shots: int, shot_offset: int | None = None, *, bit_packed: bool = False, on_device: bool = False
    ) -> Shots:
        """The same attempts as `counts` tallies, a row each, with the decoder's answers if there is one.

        `bit_packed` packs bits into uint8 as Stim does. `on_device` leaves the arrays on a GPU, as CuPy's.
        """
        refuse_stream(self._circuit, "Sampler.sample")
        shots, first = self._range(shots, shot_offset)
        columns = collected(self._batches(shots, first, bit_packed), shots, self._engine.xp, on_device)
        self._next_shot = first + shots
        return Shots(**{"measurements": None, **columns})

    def _batches(self, shots: int, first: int, bit_packed: bool) -> Iterator[Columns]:
        engine, program = self._engine, self._engine.program
        contents, xp = program.contents, engine.xp
        bits = contents.num_detectors + contents.num_observables + program.compiled.num_measurement_columns
        rows = batch_rows(bits + 64 * contents.num_exp_vals, bit_packed, engine.device)
        if not self._decoder.needs_records:
            for records in engine.record_batches(shots, first, rows):
                yield record_columns(records, contents, bit_packed, xp)
            return
        for _, scored in self._counter.scorer.batches(engine, shots, first, rows):
            answers = scored_columns(scored, contents.num_observables, bit_packed, xp)
            wanted = answers if self._decoder.decodes else {"discarded": answers["discarded"]}
            yield record_columns(scored.records, contents, bit_packed, xp) | wanted

    def _range(self, shots: int, shot_offset: int | None) -> tuple[int, int]:
        with located("shots"):
            shots = whole_number(shots)
        with located("shot_offset"):
            return shots, self._next_shot if shot_offset is None else whole_number(shot_offset)

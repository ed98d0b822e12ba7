"""Timing a point for a moment, on a worker like those of a run, where a decoder can hang or crash alone."""

from dataclasses import dataclass, replace
from typing import Any

from qecsweep.methods.direct import DIRECT
from qecsweep.points.point import Point
from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.worker.job import Failed, Job, Jobs, Order, Rejected, Sampled, Stratum
from qecsweep_actors.worker.job_runner import JobRunner
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.shots.counts import Counts

PATIENCE_SECONDS = 5.0  # with a decoder that is not ours
_PATIENCE_WITH_KERNELS = 300.0  # which are built at their first use
_ANY_SHOTS = 2**60
_WARM_UP = 0.25  # of a trial's time


@dataclass(frozen=True, slots=True)
class Trial:
    counts: Counts
    shots_per_second: float


class TrialWorker:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._process = ChildProcess(JobRunner(device))

    def run(self, point: Point, work: str, stratum: Stratum, seconds: float) -> Trial:
        """Raises TimeoutError, MemoryError, or InputError for a point that a run would give up."""
        job, patience = Job(point.source, point.decoder, 0, work), _PATIENCE_WITH_KERNELS
        if point.decoder.abilities.may_crash:
            # The sampler's kernels are built first, so that their time is not held against the decoder.
            plain = replace(job, decoder=DecoderSpec(), work=DIRECT.work)
            self._sample({f"{point.point_id} undecoded": plain.packed()}, Order(0, 1), patience)
            patience = PATIENCE_SECONDS
        recorded = point.source.recorded_shots
        packed = {point.point_id: job.packed()}
        order = Order(0, recorded or _ANY_SHOTS, stratum, _WARM_UP * seconds)
        self._call(patience, "compile", packed)
        first = self._sample(packed, order, patience)
        order = replace(order, seconds=seconds - order.seconds)

        def after(done: int) -> Order:
            """A recording that has run out starts again."""
            start = done % order.shots
            return replace(order, shot_offset=start, shots=order.shots - start)

        second = self._sample(packed, after(first.counts.shots), patience)
        if second.seconds > 2 * seconds and patience == _PATIENCE_WITH_KERNELS:  # it has built a kernel
            first = replace(first, counts=first.counts + second.counts)
            second = self._sample(packed, after(first.counts.shots), patience)
        return Trial(first.counts + second.counts, second.counts.shots / second.seconds)

    def close(self) -> None:
        self._process.close()

    def _sample(self, jobs: Jobs, order: Order, patience: float) -> Sampled:
        sampled: Sampled = self._call(patience, "sample", jobs, order)[0]
        return sampled

    def _call(self, patience: float, method: str, *arguments: Any) -> Any:
        self._process.call(*arguments, method=method)
        try:
            answer = self._process.answer(patience)
        except TimeoutError:
            self._process.close()
            self._process = ChildProcess(JobRunner(self._device))
            raise
        if isinstance(answer, Rejected | Failed):
            if answer.may_lack_memory:
                raise MemoryError(answer.reason)
            raise InputError(
                answer.reason if isinstance(answer, Rejected) else f"A trial failed: {answer.reason}."
            )
        return answer

"""A job of the splitting method, compiled for one device."""

from contextlib import suppress
from functools import cached_property

from qecsweep_actors.worker.job import Job, Order
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.stages.interface import DecoderPool, Target
from qecsweep_kernels.estimators.scoring.counter import open_scorer
from qecsweep_kernels.estimators.splitting.ladder import Splitter
from qecsweep_kernels.estimators.splitting.noise import check_splittable
from qecsweep_kernels.estimators.splitting.outcome import SETS, Population
from qecsweep_kernels.estimators.splitting.sets import FaultSets, Mover
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.counts import Counts


class SplittingWork:
    group = 1

    def __init__(self, job: Job, device: Device, pool: DecoderPool | None) -> None:
        program = compile_task(job.source.task)
        check_splittable(program, job.decoder)
        scorer = open_scorer(program, job.decoder, Target(device, backend_type(device).xp, pool))
        assert scorer is not None
        self._mover = Mover.of(program, scorer)
        self._seed, self._digest = job.seed, b"splitting" + circuit_digest(job.source.task.circuit)
        # One move builds the kernels, which would otherwise pass for sampling time.
        FaultSets(self._mover, 0, range(1), 1.0).move(0.0, 1.0, 1)

    @cached_property
    def _splitter(self) -> Splitter:
        """Its pilots can be slow, so they run within the first order's time."""
        return Splitter(self._mover)

    def run(self, order: Order) -> tuple[Counts, tuple[Population, ...]]:
        """The stratum is the number of moves, and the shots are those of whole populations.

        Only the first populations come back if the time runs out. A trial has none, and times the slowest
        shots: those at the top of the ladder.
        """
        moves, end = order.stratum, order.shot_offset + order.shots
        if not isinstance(moves, int):
            self._splitter.failures(range(order.shot_offset, end))
            return Counts(order.shots), ()
        each, key, finished = SETS * moves, philox_key(self._seed, self._digest, moves), []
        assert order.shot_offset % each == end % each == 0
        self._mover.deadline.restart(order.seconds)
        with suppress(TimeoutError):
            for population in self._splitter.populations(
                moves, key, range(order.shot_offset // each, end // each)
            ):
                finished.append(population)
        return Counts(order.shots), tuple(finished)

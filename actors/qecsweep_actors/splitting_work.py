"""A job of the splitting method, compiled for one device."""

from qecsweep_actors.job import Job, Order
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.stages.interface import DecoderPool, Target
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.runtime.backend import backend_type
from qecsweep_kernels.runtime.program import compile_task
from qecsweep_kernels.scoring.counter import open_scorer
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.splitting.ladder import Splitter
from qecsweep_kernels.splitting.noise import check_splittable
from qecsweep_kernels.splitting.outcome import SETS, Population
from qecsweep_kernels.splitting.sets import Mover
from qecsweep_kernels.tables.streams import philox_key


class SplittingWork:
    def __init__(self, job: Job, device: Device, pool: DecoderPool | None) -> None:
        program = compile_task(job.task)
        check_splittable(program, job.decoder)
        scorer = open_scorer(program, job.decoder, Target(device, backend_type(device).xp, pool))
        assert scorer is not None
        self._splitter = Splitter(Mover.of(program, scorer))
        self._seed, self._digest = job.seed, b"splitting" + circuit_digest(job.task.circuit)

    def run(self, order: Order) -> tuple[Counts, tuple[Population, ...]]:
        """The stratum is the number of moves, and the shots are those of whole populations.

        A trial has none, and times the slowest shots: those at the top of the ladder.
        """
        splitter, moves, end = self._splitter, order.stratum, order.shot_offset + order.shots
        if not isinstance(moves, int):
            splitter.failures(splitter.highest_scale, range(order.shot_offset, end))
            return Counts(order.shots), ()
        each = SETS * moves
        assert order.shot_offset % each == end % each == 0
        key, indices = (
            philox_key(self._seed, self._digest, moves),
            range(order.shot_offset // each, end // each),
        )
        return Counts(order.shots), tuple(splitter.populations(moves, key, indices))

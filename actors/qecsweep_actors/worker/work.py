"""A job, compiled for one device. Nothing here needs a running Ray."""

from qecsweep_actors.worker.job import LOWEST_STRATA, Job, Order
from qecsweep_kernels.decoders.stages.interface import DecoderPool, Target
from qecsweep_kernels.estimators.scoring.counter import ScoredCounter, open_counter, open_scorer
from qecsweep_kernels.estimators.stratified.enumeration import enumerate_strata, sets_allowed
from qecsweep_kernels.estimators.stratified.sampler import StrataSampler
from qecsweep_kernels.estimators.stratified.weights import Measured
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.counts import Counts


class DirectWork:
    def __init__(self, job: Job, device: Device, pool: DecoderPool | None) -> None:
        engine = open_engine(compile_task(job.task), job.seed, device)
        self._counter = counter = open_counter(engine, job.decoder, pool)
        # One shot builds the kernels, which would otherwise pass for sampling time.
        if isinstance(counter, ScoredCounter) and job.decoder.abilities.may_crash:
            # A real syndrome could make it hang here, where the driver waits ten times as long.
            counter.scorer.decoder.decode(engine.xp.zeros_like(engine.records(1, 0).detectors))
        else:
            counter.counts(1, 0)

    def run(self, order: Order) -> tuple[Counts, tuple[()]]:
        return self._counter.counts(order.shots, order.shot_offset), ()


class StratifiedWork:
    def __init__(self, job: Job, device: Device, pool: DecoderPool | None) -> None:
        programs = [compile_task(task) for task in (job.task, *job.also_served)]
        xp = backend_type(device).xp
        scorer = open_scorer(programs[0], job.decoder, Target(device, xp, pool))
        self._sampler = StrataSampler(programs, job.seed, device, scorer)
        self._most_sets = sets_allowed(job.decoder)
        self._sampler.measure(0, 1, 0)

    def run(self, order: Order) -> tuple[Counts, tuple[Measured, ...]]:
        """To the scheduler, the lowest strata are one shot."""
        if order.stratum == LOWEST_STRATA:
            return Counts(order.shots), tuple(enumerate_strata(self._sampler, self._most_sets, order.seconds))
        assert isinstance(order.stratum, int)
        measured = self._sampler.measure(order.stratum, order.shots, order.shot_offset)
        return measured.counts, (measured,)

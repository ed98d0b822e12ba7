"""A job, compiled for one device. Nothing here needs a running Ray."""

from collections.abc import Sequence
from typing import Self

from qecsweep_actors.worker.job import LOWEST_STRATA, Job, Order
from qecsweep_kernels.decoders.stages.interface import DecoderPool, Target
from qecsweep_kernels.estimators.scoring.counter import counts_together, open_scorer
from qecsweep_kernels.estimators.stratified.enumeration import enumerate_strata, sets_allowed
from qecsweep_kernels.estimators.stratified.sampler import StrataSampler
from qecsweep_kernels.estimators.stratified.weights import Measured
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.counts import Counts, Together


class DirectWork:
    def __init__(self, job: Job, device: Device, pool: DecoderPool | None) -> None:
        self._counter = counter = job.source.open(job.decoder, job.seed, device, pool)
        self.group = counter.group
        # This builds the kernels, which would otherwise pass for sampling time. After part of a group, a
        # stream would keep the rest, and the first shard would seem to take no time.
        if job.decoder.abilities.may_crash:
            # A real syndrome could make it hang here, where the driver waits ten times as long.
            syndromes = counter.reader.records(1, 0).detectors
            counter.scorer.decoder.decode(counter.scorer.target.xp.zeros_like(syndromes))
        else:
            counter.counts(self.group, 0)

    def run(self, order: Order) -> tuple[Counts, tuple[()]]:
        return self._counter.counts(order.shots, order.shot_offset), ()

    def run_together(self, others: Sequence[Self], order: Order) -> list[Together]:
        return counts_together([work._counter for work in (self, *others)], order.shots, order.shot_offset)


class StratifiedWork:
    group = 1

    def __init__(self, job: Job, device: Device, pool: DecoderPool | None) -> None:
        programs = [compile_task(task) for task in (job.source.task, *job.also_served)]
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

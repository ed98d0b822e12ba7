"""Takes a sweep's points into the folder and the scheduler, while the first of them are already sampled.

Jobs wait in a temporary file, so memory does not grow with the circuits of a large grid.
"""

import os
import queue
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from qecsweep.config.sweep import Sweep
from qecsweep.driver.succession import Succession
from qecsweep.methods.interface import JobPoints, Run
from qecsweep.points.point import Label, Point
from qecsweep.scheduling.entry import RECORDED, Stream
from qecsweep.scheduling.part import WHOLE, SweepPart
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.scheduling.stop import StopRule
from qecsweep.store.catalog import Listing
from qecsweep.store.definitions import definition
from qecsweep.store.display import printable
from qecsweep.store.parts import Row
from qecsweep.store.writer import Writer
from qecsweep_actors.local.analysts import Analysts
from qecsweep_actors.worker.job import Job
from qecsweep_kernels.errors import InputError, located

_AHEAD = 256
_EAGER_SECONDS = 0.1
_GATHER_SECONDS = 0.04


@dataclass(frozen=True, slots=True)
class _PackedJob:
    listings: dict[str, Listing]  # by point_id
    definitions: list[Row]
    facts: list[Any]
    job: bytes


@dataclass(frozen=True, slots=True)
class _Twin:
    """A combination of the grid that gives the same point as an earlier one."""

    point_id: str
    label: Label


_Item = _PackedJob | _Twin | BaseException


class PointLoader:
    def __init__(
        self,
        sweep: Sweep,
        writer: Writer,
        scheduler: Scheduler,
        part: SweepPart = WHOLE,
        analysts: Analysts | None = None,
    ) -> None:
        self._analysts = analysts
        self.size, self.method = len(sweep), sweep.method
        self.names: dict[str, str] = {}  # by point_id
        self.unbuilt: list[str] = []  # the error of each point that could not be built
        self.sweep, self.writer, self.ledger, self.scheduler = sweep, writer, writer.ledger, scheduler
        self._seed, self._part, self._own_shots = writer.begin_run(sweep.seed), part, None
        if part != WHOLE and sweep.method.divides_by_range and sweep.stop.max_shots:
            self._own_shots = part.shots(sweep.stop.max_shots)
        else:
            self._seed = part.own_seed(self._seed)
        first_shot = 0 if self._own_shots is None else self._own_shots.start
        self.planner = sweep.method.planner(
            Run(scheduler, self.ledger, self._seed, first_shot, sweep.stop, part, sweep.recipe.config.paired)
        )
        self._succession = Succession(writer.catalog.values())
        self._unseen = self.size
        self._points = self._build_all()
        self._built: queue.Queue[_Item] = queue.Queue(_AHEAD)
        self._builder = threading.Thread(target=copy_context().run, args=[self._build_ahead], daemon=True)
        self._closed = threading.Event()
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._spooled: dict[str, tuple[int, int]] = {}
        self._spool_bytes = 0
        self._admitted = 0.0

    @property
    def exhausted(self) -> bool:
        return self._unseen == 0

    def job(self, point_id: str) -> bytes:
        self._spool.flush()
        return os.pread(self._spool.fileno(), *self._spooled[point_id])

    def find_work(self) -> None:
        """Before workers start: take all of a small grid, and of a large one enough to begin with."""
        until = time.monotonic() + _EAGER_SECONDS
        for built in self._points:
            if isinstance(built, InputError) and not self.sweep.seeks_best:
                raise built
            self._admit(built)
            if self.scheduler.active and time.monotonic() > until:
                return

    def build_rest(self) -> None:
        """On a thread, so that a slow generator holds up neither workers nor signals."""
        if self._builder.ident is None:
            self._builder.start()

    def admit_ready(self) -> None:
        """In bulk, or small points would go out as they come, a call for each."""
        ready, now = self._built.qsize(), time.monotonic()
        if ready >= _AHEAD // 2 or (ready and now > self._admitted + _GATHER_SECONDS):
            self._admitted = now
            for _ in range(ready):
                self._admit(self._built.get())

    def request(self, point: Point, stop: StopRule) -> None:
        """Give a point its own stop rule. It may be one that the sweep's labels lack."""
        (built,), point_id = map(self._packed, self.planner.jobs(point)), point.point_id
        self._list(point_id, replace(built.listings[point_id], stop=stop), built.definitions[0])
        if point_id not in self.scheduler.points:
            self.size += 1
            self.planner.schedule([point_id], built.facts, point.label.decoder)
        state = self.scheduler.points[point_id]
        state.stop = stop
        self.scheduler.set_quota(state, None)
        if state in self.scheduler.active and point_id not in self._spooled:
            self._spool_job(point_id, built.job)

    def extend(self, point_id: str, stop: StopRule) -> None:
        """Give a new stop rule to a point that it has taken in."""
        listing, state = replace(self.writer.catalog[point_id], stop=stop), self.scheduler.points[point_id]
        if point_id not in self._spooled:  # it had needed no shots
            self.request(self.sweep.recipe.point(listing.label), stop)
        self.writer.list_point(point_id, listing)
        state.stop = stop
        self.scheduler.set_quota(state, None)

    def close(self) -> None:
        self._closed.set()
        while not self._built.empty():  # the thread may be waiting to put one more
            self._built.get()
        self._spool.close()

    def _build_all(self) -> Iterator[_Item]:
        twins: dict[str, list[_Twin]] = {}  # of the points that wait for the rest of their job
        given: set[str] = set()

        def packed(jobs: Iterable[JobPoints]) -> Iterator[_Item]:
            for served in jobs:
                yield (built := self._packed(served))
                given.update(built.listings)
                yield from (twin for point_id in built.listings for twin in twins.pop(point_id))

        for index in range(self.size):
            try:
                point = self.sweep[index]
                if point.point_id in given:
                    yield _Twin(point.point_id, point.label)
                elif point.point_id in twins:
                    twins[point.point_id].append(_Twin(point.point_id, point.label))
                else:
                    with located(point.label):
                        jobs = list(self.planner.jobs(point))
                    twins[point.point_id] = []
                    yield from packed(jobs)
            except InputError as error:
                yield error
        yield from packed(self.planner.jobs(None))

    def _packed(self, served: JobPoints) -> _PackedJob:
        first, *others = points = served.points
        also_served = tuple(point.task for point in others)
        job = Job(first.source, first.decoder, self._seed, self.method.work, also_served)
        listings = {
            point.point_id: Listing(
                point.label,
                self.sweep.stop.within(point.most_shots),
                True,
                self.method.name,
                point.scored_observables,
                self._part,
                point.decoder.revision,
                self.method.revision,
                code=point.code,
            )
            for point in points
        }
        return _PackedJob(listings, [*map(definition, points)], served.facts, job.packed())

    def _build_ahead(self) -> None:
        try:
            for built in self._points:
                if self._closed.is_set():
                    return
                self._built.put(built)
        except BaseException as error:
            self._built.put(error)

    def _admit(self, built: _Item) -> None:
        self._unseen -= len(built.listings) if isinstance(built, _PackedJob) else 1
        self.scheduler.points_to_come = self._unseen
        if isinstance(built, InputError):
            self.unbuilt.append(str(built))
        elif isinstance(built, BaseException):
            raise built
        elif isinstance(built, _Twin):
            self.size -= 1
            listing = self.writer.catalog[built.point_id]
            if built.label not in listing.labels:
                self.writer.list_point(built.point_id, replace(listing, twins=(*listing.twins, built.label)))
        else:
            for (point_id, listing), row in zip(built.listings.items(), built.definitions, strict=True):
                self._list(point_id, listing, row)
            job_id, first = next(iter(built.listings.items()))
            if self.planner.schedule(list(built.listings), built.facts, first.label.decoder):
                self._spool_job(job_id, built.job)
        if self._analysts and self.exhausted:
            self._analysts.finish()

    def _list(self, point_id: str, listing: Listing, definition: Row) -> None:
        if self.ledger.is_imported.get(point_id):
            raise InputError(
                f"{self.writer.folder} holds imported counts of {listing.label}. New shots could repeat "
                "those unnoticed, so choose another --out."
            )
        if self._holds_other_parts(point_id, listing.stop):
            raise InputError(
                f"{self.writer.folder} holds shots of {listing.label} that are not of part {self._part}. "
                "Give each part an --out of its own. To raise max_shots, merge the parts and run on that "
                "folder, or give the parts a new seed."
            )
        if point_id not in self.writer.catalog:
            self.writer.define_point(definition)
            self._succession.tell_of(listing)
        self.writer.list_point(point_id, listing)
        self.names[point_id] = printable(listing.label)

    def _holds_other_parts(self, point_id: str, stop: StopRule | None) -> bool:
        edges = self.ledger.ranges.get(Stream(point_id, str(self._seed)), RangeSet()).edges
        own = self._own_shots
        if stop and stop.max_shots and (recorded := self.ledger.ranges.get(Stream(point_id, RECORDED))):
            edges, own = recorded.edges, None if self._part == WHOLE else self._part.shots(stop.max_shots)
        return own is not None and bool(edges) and (edges[0] < own.start or edges[-1] > own.stop)

    def _spool_job(self, point_id: str, job: bytes) -> None:
        self._spooled[point_id] = len(job), self._spool_bytes
        self._spool_bytes += self._spool.write(job)
        if self._analysts:
            self._analysts.offer(len(job), partial(self.job, point_id))

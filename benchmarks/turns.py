"""Measurements that are set up side by side and timed in turn, each in a process of its own.

Invariant: while a call on the device is timed, nothing else uses the device, and at most a quarter of the
cores are busy. A measurement of the whole host runs alone. One that fails or hangs costs only its own figure.
"""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Literal

from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.worker.job import Failed
from qecsweep_kernels.errors import InputError

CORES = len(os.sched_getaffinity(0))


@dataclass(eq=False)
class Job:
    title: str
    prepare: Callable[[], Callable[[], dict]]  # sets up and warms up, and gives the call that measures
    takes: Literal["device", "core", "host"] = "device"
    result: dict | str | None = None  # the figures, or why there are none


class _Served:
    def __init__(self, prepare):
        self._prepare = prepare

    def prepare(self):
        self._measure = self._prepare()

    def measure(self):
        return self._measure()


class Turns:
    def __init__(self, patience, on_result):
        """`patience` is the most seconds that a set-up or a measurement may take."""
        self._patience, self._on_result, self._start = patience, on_result, time.perf_counter()

    def run(self, waves):
        """A wave's jobs are all held ready at once, so it must fit the device's memory.

        The jobs of one core run beside the first wave's timed calls, and those of the host come last.
        """
        jobs = [job for wave in waves for job in wave if job.result is None]
        on_cores = [job for job in jobs if job.takes == "core"]
        for wave in waves:
            self._wave([job for job in wave if job in jobs and job.takes == "device"], on_cores)
            on_cores = []
        for job in jobs:
            if job.takes == "host":
                self._whole(job)
                self._on_result()

    def _wave(self, jobs, on_cores):
        with ThreadPoolExecutor(CORES) as pool:
            children = list(pool.map(self._prepared, jobs[::-1]))[::-1]  # the last are the slowest
        with ThreadPoolExecutor(max(CORES // 4, 1)) as pool:
            beside = [pool.submit(self._whole, job) for job in on_cores]
            for job, child in zip(jobs, children, strict=True):
                self._measure(job, child)
                self._on_result()
            wait(beside)
        self._on_result()

    def _whole(self, job):
        self._measure(job, self._prepared(job))

    def _prepared(self, job):
        child = ChildProcess(_Served(job.prepare), is_quiet=True)
        self._ask(job, child, "prepare")
        return child

    def _measure(self, job, child):
        if job.result is None:
            self._ask(job, child, "measure")
        child.close()

    def _ask(self, job, child, method):
        start = time.perf_counter()
        child.call(method=method)
        try:
            answer = child.answer(self._patience * (3 if job.takes == "host" else 1))
        except (TimeoutError, InputError) as error:
            answer = Failed(str(error), "error")
        if isinstance(answer, Failed):
            child.close()
        job.result = f"failed: {answer.reason}" if isinstance(answer, Failed) else answer
        now = time.perf_counter()
        line = f"[{now - self._start:3.0f} s] {job.title}: {job.result or 'ready'}, in {now - start:.1f} s\n"
        sys.stderr.write(line)

"""What a sweep's points will cost, from compiling them and sampling each for a moment."""

import math
import random
import time
from contextlib import closing
from dataclasses import dataclass, replace

from qecsweep.config.preflight import check_edges, spread
from qecsweep.config.sweep import Sweep
from qecsweep.driver.distances import distance_texts
from qecsweep.driver.trial import TrialWorker
from qecsweep.points.outputs import OutputWatch, compile_point
from qecsweep.points.point import Label, Point
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import error_goal
from qecsweep_kernels.errors import located
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.shots.counts import Counts

MAX_SURVEYED = 60  # points, apart from those at the edges of the grid
TRIAL_SECONDS = 0.1  # of one point, at least
SAMPLING_SECONDS = 2.0  # of all points, if that gives each more
DECODER_SECONDS = 6.0  # once a decoder's trials have taken this long, its other points get none
MAX_TRIAL_STATE_BYTES = {"cpu": 2**26, "gpu": 2**32}  # past this, one shot takes too long
SKIPPED = "not timed"
_TOO_WIDE = "too wide to try here"


@dataclass(frozen=True, slots=True)
class TimeEstimate:
    shots_per_second: float
    seconds: float  # until a stop rule is met; infinite if the trial gives no bound
    is_bound: bool  # the trial saw too little to tell whether another rule ends the point sooner


@dataclass(frozen=True, slots=True)
class Finding:
    label: Label
    program: Program
    estimate: TimeEstimate | str  # or why there is none
    distance: str
    is_streamed: bool = False  # then the program is that of a short copy


def survey(sweep: Sweep, device: Device, watch: OutputWatch) -> list[Finding]:
    """All points of a small sweep; the edges and an even sample of a large one."""
    with closing(TrialWorker(device)) as worker:
        edges = check_edges(sweep.recipe, sweep.labels, watch)
        chosen = {id(label) for label in (*edges, *spread(sweep.labels, MAX_SURVEYED))}
        labels = [label for label in sweep.labels if id(label) in chosen]
        timer = _Timer(sweep, device, worker, max(TRIAL_SECONDS, SAMPLING_SECONDS / max(len(labels), 2)))
        points = [*map(sweep.recipe.point, labels)]
        programs = [compile_point(point, watch) for point in points]
        # In no order, so that the points for which there is time stand for the rest.
        shuffled = random.Random(0).sample(range(len(points)), len(points))
        estimates = {index: timer.estimate(points[index], programs[index]) for index in shuffled}
    distances = distance_texts(points)
    return [
        Finding(point.label, programs[i], estimates[i], distances[i], point.source.is_streamed)
        for i, point in enumerate(points)
    ]


def total_seconds(findings: list[Finding], points: int) -> float | None:
    """A point that was skipped is taken to be like the others of its decoder."""
    by_decoder: dict[str, list[float]] = {}
    for finding in findings:
        if isinstance(finding.estimate, TimeEstimate):
            by_decoder.setdefault(finding.label.decoder, []).append(finding.estimate.seconds)
        elif finding.estimate != SKIPPED:
            return None
    means = {decoder: sum(seconds) / len(seconds) for decoder, seconds in by_decoder.items()}
    return sum(means[finding.label.decoder] for finding in findings) * points / len(findings)


def estimate(trial: Counts, shots_per_second: float, stop: StopRule) -> TimeEstimate:
    wanted = [
        (stop.max_shots, trial.shots),
        (stop.max_kept, trial.shots - trial.discards),
        (error_goal(stop), trial.errors),
    ]
    times = [goal / seen * trial.shots / shots_per_second for goal, seen in wanted if goal and seen]
    is_bound = any(goal and not seen for goal, seen in wanted)
    return TimeEstimate(shots_per_second, min([*times, stop.max_seconds or math.inf]), is_bound)


class _Timer:
    def __init__(self, sweep: Sweep, device: Device, worker: TrialWorker, seconds: float) -> None:
        self._sweep, self._device, self._worker, self._seconds = sweep, device, worker, seconds
        self._spent: dict[str, float] = {}  # by decoder

    def estimate(self, point: Point, program: Program) -> TimeEstimate | str:
        method, decoder, started = self._sweep.method, point.label.decoder, time.monotonic()
        if program.state_bytes > MAX_TRIAL_STATE_BYTES[self._device]:
            return _TOO_WIDE
        if self._spent.get(decoder, 0) > DECODER_SECONDS:
            return SKIPPED
        try:
            with located(point.label):
                trial = self._worker.run(
                    point, method.work, method.trial_stratum(program.faults_per_shot), self._seconds
                )
        except MemoryError:
            return _TOO_WIDE
        except TimeoutError as error:
            self._spent[decoder] = math.inf
            return str(error)
        # The first trial may have built kernels, which says nothing of the others.
        self._spent[decoder] = (
            self._spent[decoder] + time.monotonic() - started if decoder in self._spent else 0
        )
        if method.counts_give_rates:
            return estimate(trial.counts, trial.shots_per_second, self._sweep.stop.within(point.most_shots))
        # Its errors say nothing of its precision, and its points may share shots.
        found = estimate(Counts(trial.counts.shots), trial.shots_per_second, self._sweep.stop)
        return replace(found, is_bound=True)

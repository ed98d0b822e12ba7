"""Progress on standard error: a live table on a terminal, and plain lines in a log."""

import itertools
import time
from collections.abc import Mapping
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from qecsweep.analysis.intervals import exact_interval
from qecsweep.driver.point_state import PointState
from qecsweep.driver.scheduler import Scheduler
from qecsweep.driver.status import Status
from qecsweep.store.display import count_text, interval_text, printable, rate_text, text_table

_LOGGED_POINTS = 8


class Progress:
    def __init__(self, scheduler: Scheduler, names: Mapping[str, str]) -> None:
        self._scheduler, self._names = scheduler, names
        self._console = Console(stderr=True, highlight=False, force_jupyter=False)
        self._live: Live | None = None
        self._started = time.monotonic()
        self._next_log = 0.0

    def say(self, text: str) -> None:
        self._console.print(Text(printable(text)), soft_wrap=True)

    def show(self, status: Status) -> None:
        now = time.monotonic()
        if self._console.is_interactive:
            self._draw(status)
        elif now >= self._next_log and status.shots_per_second:
            self._next_log = now + min(max(5, (now - self._started) / 10), 300)
            self.say(self._headline(status))
            for row in self._rows(_LOGGED_POINTS):
                name = row.pop("point")
                self.say(f"  {name}: " + ", ".join(f"{heading} {cell}" for heading, cell in row.items()))

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()

    def _draw(self, status: Status) -> None:
        if self._live is None:
            self._live = Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
        table = text_table(self._rows(max(1, self._console.height - 8)))
        self._live.update(Group(table, Text(self._headline(status))), refresh=True)

    def _headline(self, status: Status) -> str:
        failed = f", {status.points_failed:,} failed" if status.points_failed else ""
        left = "unknown" if status.seconds_left is None else _duration(status.seconds_left)
        return (
            f"[{_duration(time.monotonic() - self._started)}] {status.progress:.0%}, "
            f"{status.points_complete:,} of {status.points:,} points complete{failed}, "
            f"{status.workers:,} workers, {count_text(status.shots_per_second)} shots/s, time left {left}"
        )

    def _rows(self, most: int) -> list[dict[str, str]]:
        """All points if they fit, and otherwise the first of those that are still running."""
        every = self._scheduler.points.values()
        points = list(every if len(every) <= most else itertools.islice(self._scheduler.active, most))
        errors, kept = [point.tally.counts.errors for point in points], [point.tally.kept for point in points]
        return [self._row(*row) for row in zip(points, *exact_interval(errors, kept), strict=True)]

    def _row(self, point: PointState, low: float, high: float) -> dict[str, str]:
        tally, counts = point.tally, point.tally.counts
        failed = point.point_id in self._scheduler.given_up
        return {
            "point": self._names[point.point_id],
            "shots": count_text(counts.shots),
            "kept": f"{tally.kept / counts.shots:.1%}" if counts.shots else "-",
            "errors": count_text(counts.errors),
            "error rate": rate_text(counts.errors / tally.kept) if tally.kept else "-",
            "95% interval": interval_text(low, high),
            "done": "failed" if failed else f"{int(100 * tally.progress(self._scheduler.stop))}%",
        }


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))

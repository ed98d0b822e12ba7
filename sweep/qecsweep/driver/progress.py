"""Progress on standard error: a live table on a terminal, and plain lines in a log."""

import math
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from qecsweep.driver.loader import PointLoader
from qecsweep.driver.status import Status
from qecsweep.scheduling.tally import Tally
from qecsweep.store.display import count_text, interval_text, printable, rate_text, text_table

_LOGGED_POINTS = 8
_QUIET_SECONDS = 30  # while workers start


class Progress:
    def __init__(self, loader: PointLoader) -> None:
        self._loader = loader
        self._console = Console(stderr=True, highlight=False, force_jupyter=False)
        self._live: Live | None = None
        self._started = time.monotonic()
        self._next_log = 0.0

    def say(self, text: str) -> None:
        self._console.print(Text(printable(text)), soft_wrap=True)

    def show(self, status: Status) -> None:
        now = time.monotonic()
        # A notebook passes for a terminal, for the sake of colours, but cannot redraw.
        if self._console.is_interactive and self._console.file.isatty():
            self._draw(status)
        elif now >= self._next_log and (status.shots_per_second or now > self._started + _QUIET_SECONDS):
            self._next_log = now + min(max(5, (now - self._started) / 10), 300)
            self.say(self._headline(status))
            # A notebook keeps its output, and shows the table when the run has ended.
            for row in [] if "ipykernel" in sys.modules else self._rows(_LOGGED_POINTS):
                name = row.pop("point")
                self.say(
                    f"  {name}: " + ", ".join(f"{heading} {cell}" for heading, cell in row.items() if cell)
                )

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()

    def _draw(self, status: Status) -> None:
        if self._live is None:
            self._live = Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
        table = text_table([*self._rows(max(1, self._console.height - 8))])
        self._live.update(Group(table, Text(self._headline(status))), refresh=True)

    def _headline(self, status: Status) -> str:
        failed = f", {status.points_failed:,} failed" if status.points_failed else ""
        rate = (rate_text if status.shots_per_second < 100 else count_text)(status.shots_per_second)
        left = "unknown" if status.seconds_left is None else _duration(status.seconds_left)
        return (
            f"[{_duration(time.monotonic() - self._started)}] {status.progress:.0%}, "
            f"{status.points_complete:,} of {status.points:,} points complete{failed}, "
            f"{status.workers:,} workers, {rate} shots/s, time left {left}"
        )

    def _rows(self, most: int) -> Iterator[dict[str, str]]:
        """All points if they fit, and otherwise the first of those that are still running."""
        names, method, ledger = self._loader.names, self._loader.method, self._loader.ledger
        unfinished, failed = self._loader.planner.unfinished(), self._loader.planner.failures()
        shown = list(
            names if len(names) <= most else islice((p for p in unfinished if p not in failed), most)
        )
        tallies = [ledger.totals.get(point_id, Tally()) for point_id in shown]
        rates = method.estimates(tallies, [ledger.evidence.get(p) or method.no_evidence() for p in shown])
        for row, (point_id, tally) in enumerate(zip(shown, tallies, strict=True)):
            kept = 1 - rates["discard_rate"][row]
            yield {
                "point": names[point_id],
                "shots": count_text(tally.counts.shots),
                "kept": "-" if math.isnan(kept) else f"{kept:.1%}",
                "errors": count_text(tally.counts.errors) if method.counts_give_rates else "",
                "error rate": rate_text(rates["error_rate"][row]),
                "95% interval": interval_text(rates["error_rate_low"][row], rates["error_rate_high"][row]),
                "done": "failed" if point_id in failed else f"{int(100 * unfinished.get(point_id, 1))}%",
            }


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))

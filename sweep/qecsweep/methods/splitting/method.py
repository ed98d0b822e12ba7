import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from qecsweep.methods.interface import Method
from qecsweep.methods.splitting.levels import MOST_MOVES, NAME, Descents, Level, Levels
from qecsweep.methods.splitting.planner import SplittingPlanner
from qecsweep.scheduling.entry import Entry
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.statistics import populations
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.splitting.outcome import FEWEST_MOVES, SETS, Population

if TYPE_CHECKING:
    import pyarrow as pa

MIXED = "mixed"
FEWEST_SHOTS = populations.FEWEST_POPULATIONS * SETS * FEWEST_MOVES
_OF_THE_SPREAD = ("populations", "log_spread", "accepted", "ancestors", "unmoved")


class Splitting(Method[Levels]):
    name = NAME
    revision = 2
    interval = populations.METHOD
    work = "qecsweep_actors.worker.splitting_work:SplittingWork"
    planner = SplittingPlanner
    summary_columns = tuple(f"{NAME}_{name}" for name in ("status", "moves", *_OF_THE_SPREAD, "half_ratio"))
    remark_heading = NAME

    def check_settings(self, stop: StopRule, gaps: bool) -> None:
        super().check_settings(stop, gaps)
        if stop.max_shots and stop.max_shots < FEWEST_SHOTS:
            raise InputError(
                f"stop.max_shots: Splitting decodes at least {FEWEST_SHOTS:,} shots, not {stop.max_shots:,}. "
                "Raise it, or use relative_error and max_seconds."
            )

    def ledger_fields(self) -> list["pa.Field"]:
        import pyarrow as pa

        parts = [(part.name, pa.int64() if part.type is int else pa.float64()) for part in fields(Population)]
        return [pa.field("populations", pa.list_(pa.struct(parts)))]

    def details(self, row: Mapping[str, Any]) -> Descents:
        return Descents(tuple(Population(**population) for population in row["populations"]))

    def no_evidence(self) -> Levels:
        return Levels()

    def add_evidence(self, evidence: Levels, entry: Entry) -> None:
        assert entry.stream.stratum is not None
        if finished := entry.details.populations:
            level = evidence.setdefault(entry.stream.stratum, Level())
            level.populations += finished
            level.seconds_each = min(level.seconds_each, entry.tally.seconds / len(finished))

    def is_complete(self, tally: Tally, evidence: Levels, stop: StopRule) -> bool:
        return evidence.next_round(tally, stop) is None

    def estimates(self, tallies: Sequence[Tally], evidence: Sequence[Levels]) -> dict[str, list[Any]]:
        names = ("discard_rate", "error_rate", "error_rate_low", "error_rate_high", *self.summary_columns)
        rows = [(0.0, *levels.rate(), *_diagnosis(levels)) for levels in evidence]
        return {name: [row[place] for row in rows] for place, name in enumerate(names)}

    def remark(self, row: Mapping[Any, Any]) -> str:
        return str(row[f"{NAME}_status"]).partition(":")[0]

    def caution(self, row: Mapping[Any, Any]) -> str:
        if (status := row[f"{NAME}_status"]) == MIXED:
            return ""
        is_final = populations.UNSEEN in status or row[f"{NAME}_moves"] >= MOST_MOVES
        way_out = 'Use method = "stratified"' if is_final else "Run again with a larger budget"
        return f"Splitting has {status}. It gives no error rate. {way_out}."


def _diagnosis(levels: Levels) -> tuple[Any, ...]:
    """In the order of the summary's columns."""
    status = f"not {MIXED}: {doubt}" if (doubt := levels.doubt()) else MIXED
    if (moves := levels.moves) is None:
        return status, 0, 0, *[math.nan] * len(_OF_THE_SPREAD)
    spread, half = levels[moves].spread, levels.spread(moves // 2)
    ratio = half.mean / spread.mean if half and spread.mean else math.nan
    return status, moves, *(getattr(spread, name) for name in _OF_THE_SPREAD), ratio


SPLITTING = Splitting()

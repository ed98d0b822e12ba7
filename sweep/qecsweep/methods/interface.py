"""All that differs between methods. The config, the driver, the store and the workers ask, and never branch.

A method's *evidence* is what it keeps in memory of one point's ledger rows, beyond their sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from qecsweep.points.point import Point
from qecsweep.scheduling.entry import Entry, Finished, Stream
from qecsweep.scheduling.part import WHOLE, SweepPart
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep_actors.worker.job import Stratum
from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

Evidence = TypeVar("Evidence")


@dataclass(slots=True)
class JobPoints:
    """The points that one job serves. Its shots are drawn from the first, whose id it goes by."""

    points: list[Point]
    facts: list[Any] = field(default_factory=list)  # what `schedule` must know, without the circuits


class Stored(Protocol):
    """The ledger, as far as a method looks at it."""

    @property
    def totals(self) -> Mapping[str, Tally]: ...
    @property
    def ranges(self) -> Mapping[Stream, RangeSet]: ...
    @property
    def evidence(self) -> Mapping[str, Any]: ...

    def add(self, entry: Entry) -> None: ...


@dataclass(frozen=True, slots=True)
class Run:
    scheduler: Scheduler
    ledger: Stored
    seed: int
    first_shot: int = 0  # above 0 only for a method that `divides_by_range`
    stop: StopRule = StopRule()  # noqa: RUF009 - frozen. Of the whole sweep
    part: SweepPart = WHOLE
    is_paired: bool = False  # decoders share every shard, and stop together


class Planner(ABC):
    """A method during one run: it tells the scheduler what to sample, and the ledger what came of it."""

    def __init__(self, run: Run) -> None:
        self._run, self._scheduler, self._ledger, self._seed = run, run.scheduler, run.ledger, str(run.seed)

    @abstractmethod
    def jobs(self, point: Point | None) -> Iterator[JobPoints]:
        """Those that are whole once this point is known, or with None the rest. Called on another thread."""

    @abstractmethod
    def schedule(self, point_ids: Sequence[str], facts: Sequence[Any], decoder: str) -> bool:
        """Returns whether the job needs any shots."""

    @abstractmethod
    def record(self, finished: Finished) -> None:
        """Add what the scheduler has counted to the ledger."""

    @abstractmethod
    def unfinished(self) -> dict[str, float]:
        """The progress, from 0 to 1, of each point that is not complete. It may leave out `failures`."""

    def failures(self) -> dict[str, str]:
        """The reason for each point that was given up."""
        return {self._scheduler.points[name].job_id: why for name, why in self._scheduler.given_up.items()}

    def is_timed(self, point_id: str) -> bool:
        """Whether it has run for long enough to go by."""
        return self._tally(point_id).seconds > 0

    def seconds_left(self, point_id: str, progress: float) -> float | None:
        """Of one worker. None while there is nothing to go by, such as a first error."""
        return self._tally(point_id).seconds * (1 / progress - 1) if progress else None

    def _tally(self, point_id: str) -> Tally:
        return self._ledger.totals.get(point_id, Tally())


class Method(ABC, Generic[Evidence]):
    name: str
    revision = 1  # raise it with any change to what it stores for a seed
    interval: str  # what its intervals are called
    work: str  # `module:Class` of the `Work` that a worker runs. By name, as it imports the kernels.
    planner: type[Planner]
    counts_give_rates = False  # errors over kept shots is the error rate
    divides_by_range = False  # runs that take ranges of one seed's shots add up to one run
    has_error_budget = False  # for `explain`
    summary_columns: tuple[str, ...] = ()  # its own
    remark_heading = ""  # of its own column in a printed table, if it has one

    @property
    def identity(self) -> str:
        """What a point's id hashes of it."""
        return self.name if self.revision == 1 else f"{self.name} {self.revision}"

    def check_settings(self, stop: StopRule, gaps: bool) -> None:
        """Raises InputError for what it cannot do."""
        if gaps and not self.counts_give_rates:
            raise InputError(
                f'gaps: The {self.name} method gives no histogram. Remove gaps, or use "direct".'
            )
        if stop.max_kept and not self.counts_give_rates:
            raise InputError(
                f"stop.max_kept: The {self.name} method keeps shots at no real rate. Use relative_error."
            )

    def check_circuit(self, contents: Contents) -> None:
        if contents.num_exp_vals and not self.counts_give_rates:
            raise InputError(f'The {self.name} method gives no EXP_VAL. Remove those lines, or use "direct".')

    def trial_stratum(self, faults_per_shot: float) -> Stratum:
        """The stream of shots that `check` times."""
        return None

    def ledger_fields(self) -> list["pa.Field"]:
        """Its own columns, which are null in other rows. They are the fields of an entry's `details`."""
        return []

    def details(self, row: Mapping[str, Any]) -> Any:
        """The dataclass that holds those columns of a stored row."""

    @abstractmethod
    def no_evidence(self) -> Evidence: ...

    def add_evidence(self, evidence: Evidence, entry: Entry) -> None:
        """Called once for each row of the point, in any order."""

    @abstractmethod
    def is_complete(self, tally: Tally, evidence: Evidence, stop: StopRule) -> bool: ...

    @abstractmethod
    def estimates(self, tallies: Sequence[Tally], evidence: Sequence[Evidence]) -> dict[str, list[Any]]:
        """For these points: `discard_rate`, `error_rate`, its `_low` and `_high`, and its own columns."""

    def remark(self, row: Mapping[Any, Any]) -> float | str:
        """The count or the words under `remark_heading`, for this row of the summary."""
        return ""

    def caution(self, row: Mapping[Any, Any]) -> str:
        """What a user must be told about a row of the summary, if anything. It has its own columns."""
        return ""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, cast

from qecsweep.methods.interface import Method
from qecsweep.methods.stratified.planner import StratifiedPlanner
from qecsweep.methods.stratified.rows import NAME, Weighing, progress
from qecsweep.scheduling.entry import Entry
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.statistics import weighted
from qecsweep.statistics.strata import Role, Sample, Strata
from qecsweep_kernels.estimators.stratified.weights import Weights

if TYPE_CHECKING:
    import pyarrow as pa

_ESTIMATED = ("discard_rate", "error_rate", "error_rate_low", "error_rate_high", "effective_shots")


class Stratified(Method[Strata]):
    name = NAME
    interval = weighted.METHOD
    work = "qecsweep_actors.worker.work:StratifiedWork"
    has_error_budget = True
    planner = StratifiedPlanner
    summary_columns = ("effective_shots", "shot_group")
    remark_heading = "stratified, effective shots"

    def trial_stratum(self, faults_per_shot: float) -> int:
        return round(faults_per_shot) + 3 if faults_per_shot else 0

    def ledger_fields(self) -> list["pa.Field"]:
        import pyarrow as pa

        return [
            pa.field("sampled_as", pa.string()),
            pa.field("mean_faults", pa.float64()),
            pa.field("weights", pa.struct([(field.name, pa.float64()) for field in fields(Weights)])),
            pa.field("failing_shots", pa.list_(pa.int64())),
        ]

    def details(self, row: Mapping[str, Any]) -> Weighing:
        weights = Weights(**row["weights"])
        return Weighing(row["sampled_as"], row["mean_faults"], weights, tuple(row["failing_shots"]))

    def no_evidence(self) -> Strata:
        return Strata()

    def add_evidence(self, evidence: Strata, entry: Entry) -> None:
        _, seed, stratum, role = entry.stream
        assert stratum is not None
        sample = Sample(entry.tally.counts.shots, entry.tally.counts.errors, entry.details.weights)
        evidence.mean_faults = entry.details.mean_faults
        evidence.add(cast(Role, role), stratum, sample)
        evidence.shots_by_seed[seed] += sample.shots
        if role == "estimate":
            evidence.sampled_as.add(entry.details.sampled_as)
        if role == "pilot":
            evidence.pilots[seed, stratum][entry.shot_offset] = sample

    def is_complete(self, tally: Tally, evidence: Strata, stop: StopRule) -> bool:
        return progress(tally, evidence, stop) == 1

    def estimates(self, tallies: Sequence[Tally], evidence: Sequence[Strata]) -> dict[str, list[Any]]:
        estimates = [*map(weighted.estimate, evidence)]
        columns = {name: [getattr(estimate, name) for estimate in estimates] for name in _ESTIMATED}
        return {**columns, "shot_group": _shot_groups([strata.sampled_as for strata in evidence])}

    def remark(self, row: Mapping[Any, Any]) -> float:
        return float(row["effective_shots"])


def _shot_groups(sources: Sequence[set[str]]) -> list[str | None]:
    """Equal for points that share shots, also by way of a third point. Their estimates err together."""
    groups: dict[str, frozenset[str]] = {}
    for own in sources:
        joined = frozenset(own).union(*(groups.get(source, ()) for source in own))
        groups.update(dict.fromkeys(joined, joined))
    return [min(groups[min(own)]) if own else None for own in sources]


STRATIFIED = Stratified()

"""Where a stratified point's errors come from. It replays noise only, so no decoder is loaded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from qecsweep.methods.stratified.rows import strata_of
from qecsweep.scheduling.entry import Entry
from qecsweep.statistics.strata import Strata
from qecsweep.statistics.weighted import estimate
from qecsweep.store.definitions import stored_definitions, stored_task
from qecsweep.store.folder import Location, open_folder
from qecsweep.store.summary import read_ledger
from qecsweep_kernels.build import build_id
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.stratified.faults import Faults
from qecsweep_kernels.estimators.stratified.provenance import FaultLocation, Provenance, Replay
from qecsweep_kernels.sampler.compiler.signature_table import Indices
from qecsweep_kernels.sampler.program import Program, compile_task
from qecsweep_kernels.shots.records import Shots

_REPLAYED_PER_STRATUM = 1 << 14
_LEAST_SHARE = 1e-4  # of a stratum that is replayed


@dataclass(frozen=True, slots=True)
class StratumBudget:
    faults: int
    chance: float
    shots: int | None  # None if it was enumerated
    errors: int
    share: float  # of the error rate
    example: int | None  # the index of a failing shot


@dataclass(frozen=True, slots=True)
class ReplayedShot:
    seed: str
    outputs: Shots | None  # None for an enumerated set, which has no one outcome
    faults: list[list[FaultLocation]] | None  # None for a discard


class Budgets:
    def __init__(self, location: Location, point_ids: list[str]) -> None:
        self._folder = open_folder(location)
        self._ledger = read_ledger(self._folder)
        self._entries: dict[str, defaultdict[int | None, list[Entry]]] = {
            key: defaultdict(list) for key in point_ids
        }
        for entry in self._ledger.entries():
            # Only the release that drew a shot is sure to draw the same one.
            if entry.stream.point_id in self._entries and entry.version == build_id():
                self._entries[entry.stream.point_id][entry.stream.stratum].append(entry)
        self.program = cache(self._stored_program)
        self.replay = cache(lambda point_id, seed: Replay(self.program(point_id), seed))

    def totals(self, point_id: str) -> Strata:
        return strata_of(self._ledger, point_id)

    def failing_events(self, point_id: str, stratum: int) -> Iterator[tuple[Indices, Faults]]:
        """The faults of stored errors, a row each, with the rates at which they were drawn."""
        count = 0
        for entry, indices in self._failing(point_id, stratum):
            replay = self._replay_of(entry)
            yield replay.events(stratum, indices, entry.stream.role == "exact"), replay.faults
            if (count := count + len(indices)) >= _REPLAYED_PER_STRATUM:
                return

    def strata(self, point_id: str) -> list[StratumBudget]:
        strata = self.totals(point_id)
        errors, chances = estimate(strata).errors_by_stratum, strata.chances(strata.extent())
        exact, sampled = strata.samples["exact"], strata.samples["estimate"]
        return [
            StratumBudget(
                faults,
                chances[faults],
                None if faults in exact else sampled[faults].shots,
                sampled[faults].errors if faults in sampled else 0,
                errors[faults] / (errors.sum() or 1),
                next((indices[0] for _, indices in self._failing(point_id, faults)), None),
            )
            for faults in sorted({*exact, *sampled})
        ]

    def lines(self, point_id: str) -> list[FaultLocation]:
        """Instructions with their shares of the error rate, the greatest first."""
        sources, shares = Provenance(self.program(point_id)), []
        for stratum in (stratum for stratum in self.strata(point_id) if stratum.share > _LEAST_SHARE):
            if replayed := list(self.failing_events(point_id, stratum.faults)):
                by_shard = [sources.shares_by_instruction(*pair) for pair in replayed]
                sizes = [len(rows) for rows, _ in replayed]
                shares.append(stratum.share * np.average(by_shard, axis=0, weights=sizes))
        total = np.atleast_1d(np.sum(shares, axis=0))
        return [sources.of_instruction(index, total[index]) for index in np.argsort(-total) if total[index]]

    def shots(self, point_id: str, stratum: int, index: int) -> list[ReplayedShot]:
        """One for each seed that has a shot of this index."""
        sources, found = Provenance(self.program(point_id)), []
        for entry in self._entries[point_id][stratum]:
            is_exact, replay = entry.stream.role == "exact", self._replay_of(entry)
            listed = entry.details.failing_shots if entry.details else ()
            if index in (listed if is_exact else range(entry.shot_offset, entry.shot_offset + entry.shots)):
                outputs = None if is_exact else replay.outputs(stratum, index)
                is_kept = outputs is None or not outputs.discarded[0]
                faults = sources.of_shot(replay.events(stratum, [index], is_exact)[0]) if is_kept else None
                found.append(ReplayedShot(entry.stream.seed, outputs, faults))
        if not found:
            raise InputError(
                f"No shot {index} with {stratum} faults was stored by qecsweep {build_id()}. "
                "The column failing_shots of the ledger has indices."
            )
        return found

    def _failing(self, point_id: str, stratum: int) -> Iterator[tuple[Entry, tuple[int, ...]]]:
        role = "exact" if stratum in self.totals(point_id).samples["exact"] else "estimate"
        for entry in self._entries[point_id][stratum]:
            if entry.stream.role == role and entry.details and entry.details.failing_shots:
                yield entry, entry.details.failing_shots

    def _replay_of(self, entry: Entry) -> Replay:
        assert entry.details
        return self.replay(
            entry.details.sampled_as, 0 if entry.stream.role == "exact" else int(entry.stream.seed)
        )

    def _stored_program(self, point_id: str) -> Program:
        for row in stored_definitions(self._folder, [point_id]):
            return compile_task(stored_task(row))
        raise InputError(
            f"{self._folder.show('definitions')} lacks the circuit of {point_id}. Restore its files."
        )

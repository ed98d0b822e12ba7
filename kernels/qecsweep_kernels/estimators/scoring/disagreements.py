"""How decoders differ on the same shots."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from qecsweep_kernels.hardware.counting import count_true
from qecsweep_kernels.shots.counts import Counts, Disagreements
from qecsweep_kernels.shots.records import DeviceArray


class Verdicts(NamedTuple):
    """What is kept of a `Scored`, whose records would hold a GPU's memory once for each decoder."""

    counts: Counts
    kept_rows: DeviceArray | None
    failed: DeviceArray


def disagreements(batch: Sequence[Verdicts], xp: Any) -> dict[tuple[int, int], Disagreements]:
    """For each pair of decoders that scored this batch, in both orders."""
    shots = batch[0].counts.shots
    failed, kept = (xp.zeros((len(batch), shots), bool) for _ in range(2))
    for index, scored in enumerate(batch):
        rows = slice(None) if scored.kept_rows is None else scored.kept_rows
        failed[index][rows], kept[index][rows] = scored.failed, True
    found = {}
    for one, other in combinations(range(len(batch)), 2):
        both = count_true(failed[one] & failed[other])
        discards = batch[one].counts.discards or batch[other].counts.discards
        split = count_true(kept[one] != kept[other]) if discards else 0
        own, others = (batch[index].counts.errors - both for index in (one, other))
        found[one, other] = Disagreements(shots, both, own, others, split)
        found[other, one] = Disagreements(shots, both, others, own, split)
    return found

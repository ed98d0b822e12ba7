"""Mending what would mislead a decoder in the model that Stim derives. An ordinary model is left as it is."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import stim
from numpy.typing import NDArray

from qecsweep_kernels.decoders.models.edges import Edges, odd_chances, parity_classes
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices
from qecsweep_kernels.shots.bits import Words, bit_column, bit_indices

NEARLY_CERTAIN = 1 - 2.0**-50

Parts = list[list[stim.DemTarget]]
Flipped = frozenset[stim.DemTarget]


@dataclass(frozen=True, slots=True, eq=False)
class Ambiguity:
    """The edges whose parts disagree on the observables. The code has distance 2 at each."""

    edges: Indices
    likeliest: Words  # a row of observables for each


def certain_errors(table: ErrorTable) -> Indices:
    """Those that a decoder can see. Their weight would be infinite."""
    certain = np.flatnonzero(table.probabilities == 1)
    own = table.of_errors(certain)
    return certain[np.unique(own.error_of_part[own.part_of_detector])]


def needless_splits(table: ErrorTable, edges: Edges, is_herald: NDArray[np.bool_]) -> Indices:
    """The errors of two detectors that Stim splits into two boundary edges, where that misrepresents them.

    Most such splits are wanted, as they keep the X and Z graphs apart. One misleads if it makes up most of a
    boundary edge, or if the graph joins its two detectors by a path that flips other observables.
    """
    is_single = (table.part_sizes == 1) & (edges.edge_of_part >= 0)
    starts_error = np.r_[True, table.error_of_part[1:] != table.error_of_part[:-1], True]
    is_pair = starts_error[:-2] & ~starts_error[1:-1] & starts_error[2:]
    firsts = np.flatnonzero(is_pair & is_single[:-1] & is_single[1:])
    halves = edges.edge_of_part[firsts[:, None] + np.arange(2)]
    is_plain = ~is_herald[edges.ends[halves, 0]].any(axis=1)
    firsts, halves = firsts[is_plain], halves[is_plain]
    if not len(firsts):
        return np.zeros(0, np.int64)

    is_single[firsts] = is_single[firsts + 1] = False
    chances, of_unsplit = (table.probabilities[table.error_of_part[parts]] for parts in (firsts, is_single))
    unsplit = np.bincount(edges.edge_of_part[is_single], of_unsplit, len(edges))
    _, pairs = np.unique(halves.min(axis=1) * len(edges) + halves.max(axis=1), return_inverse=True)
    misleads = np.bincount(pairs, chances)[pairs] > 2 * unsplit[halves].min(axis=1)

    one, other = edges.ends[halves, 0].T
    flips = edges.part_flips[firsts] ^ edges.part_flips[firsts + 1]
    for observable in np.unique(table.observables).tolist():
        classes = parity_classes(edges.ends, bit_column(edges.flips, observable) != 0, len(is_herald))
        parity = bit_column(flips, observable).astype(np.int64)
        misleads |= (classes[one, 0] == classes[other, 1 - parity]) & (classes[one, 0] != classes[one, 1])
    return np.asarray(table.error_of_part[firsts[misleads]])


def ambiguity(table: ErrorTable, edges: Edges) -> Ambiguity:
    flips_any = np.zeros(len(edges) + 1, bool)  # only such an edge's parts can disagree
    flips_any[edges.edge_of_part[table.part_of_observable]] = True
    flips_any[-1] = False
    parts = np.flatnonzero(flips_any[edges.edge_of_part])
    disagrees = (edges.part_flips[parts] != edges.flips[edges.edge_of_part[parts]]).any(axis=1)
    ambiguous = np.unique(edges.edge_of_part[parts[disagrees]])
    parts = parts[np.isin(edges.edge_of_part[parts], ambiguous)]
    keys = np.column_stack([edges.edge_of_part[parts].astype(np.uint64), edges.part_flips[parts]])
    cases, firsts, case_of_part = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    chances = odd_chances(case_of_part.ravel(), table.probabilities[table.error_of_part[parts]], len(cases))
    # Rounded, so that the first case wins a tie however its sum was ordered.
    ranked = cases[np.lexsort((firsts, -chances.astype(np.float32), cases[:, 0]))]
    return Ambiguity(ambiguous, ranked[np.unique(ranked[:, 0], return_index=True)[1], 1:])


def made_uncertain(model: stim.DetectorErrorModel, errors: Indices) -> stim.DetectorErrorModel:
    return _edited(model, errors, lambda _, __, parts: (NEARLY_CERTAIN, parts))


def undone(model: stim.DetectorErrorModel, errors: Indices) -> stim.DetectorErrorModel:
    return _edited(model, errors, lambda _, chance, parts: (1 - chance, parts))


def with_unseen_parts(table: ErrorTable) -> Indices:
    """The errors that have a part with no detector beside others, such as `D0 D1 ^ D2 D3 ^ L0`."""
    errors = np.unique(table.error_of_part[table.part_sizes == 0])
    own = table.of_errors(errors)
    return errors[np.unique(own.error_of_part[own.part_of_detector])]


def without_unseen_parts(model: stim.DetectorErrorModel, errors: Indices) -> stim.DetectorErrorModel:
    """No matching can tell whether such a part happened, and correlated matching would refuse it."""

    def seen(_: int, chance: float, parts: Parts) -> tuple[float, Parts]:
        return chance, [part for part in parts if _detectors(part)]

    return _edited(model, errors, seen)


def with_heralds_apart(
    model: stim.DetectorErrorModel, errors: Indices, is_herald: NDArray[np.bool_]
) -> stim.DetectorErrorModel:
    """Gives each herald a part of its own, and splits the rest into the smaller cases of its channel."""
    listed = [line for line in model.flattened() if line.type == "error"]
    channels: defaultdict[Flipped, set[Flipped]] = defaultdict(set)
    cases = {}
    for error in errors.tolist():
        flipped = reduce(operator.xor, map(frozenset, listed[error].target_groups()))
        heralds = frozenset(target for target in _detectors(flipped) if is_herald[target.val])
        cases[error] = heralds, flipped - heralds
        channels[heralds].add(flipped - heralds)

    def split(case: Flipped, channel: set[Flipped]) -> Parts:
        for part in sorted(channel, key=lambda part: (len(_detectors(part)), str(_ordered(part)))):
            if _detectors(part) and _detectors(part) < _detectors(case) and case ^ part in channel:
                return [_ordered(part), *split(case ^ part, channel)]
        return [_ordered(case)] if case else []

    def apart(error: int, chance: float, _: Parts) -> tuple[float, Parts]:
        heralds, case = cases[error]
        return chance, [*([herald] for herald in _ordered(heralds)), *split(case, channels[heralds])]

    return _edited(model, errors, apart)


def _detectors(targets: Iterable[stim.DemTarget]) -> Flipped:
    return frozenset(target for target in targets if target.is_relative_detector_id())


def _ordered(targets: Iterable[stim.DemTarget]) -> list[stim.DemTarget]:
    return sorted(targets, key=lambda target: (target.is_logical_observable_id(), target.val))


def rejoined(model: stim.DetectorErrorModel, errors: Indices) -> stim.DetectorErrorModel:
    def joined(_: int, chance: float, parts: Parts) -> tuple[float, Parts]:
        return chance, [_ordered(set(parts[0]) ^ set(parts[1]))]

    return _edited(model, errors, joined)


def with_likeliest_observables(
    model: stim.DetectorErrorModel, table: ErrorTable, edges: Edges, found: Ambiguity
) -> stim.DetectorErrorModel:
    """Decoders merge parallel edges, and keep the observables of whichever comes first or last."""
    chosen = {
        edge: [stim.target_logical_observable_id(index) for index in bit_indices(flips)]
        for edge, flips in zip(found.edges.tolist(), found.likeliest, strict=True)
    }

    def relabelled(error: int, chance: float, parts: Parts) -> tuple[float, Parts]:
        first = np.searchsorted(table.error_of_part, error)
        return chance, [
            [t for t in part if t.is_relative_detector_id()] + chosen[edge] if edge in chosen else part
            for part, edge in zip(parts, edges.edge_of_part[first : first + len(parts)].tolist(), strict=True)
        ]

    return _edited(model, table.error_of_part[np.isin(edges.edge_of_part, found.edges)], relabelled)


def _edited(
    model: stim.DetectorErrorModel, errors: Indices, edit: Callable[[int, float, Parts], tuple[float, Parts]]
) -> stim.DetectorErrorModel:
    flat = model.flattened()
    lines = str(flat).split("\n")
    places = [place for place, line in enumerate(lines) if line.startswith("error")]
    for error in np.unique(errors).tolist():
        old = flat[places[error]]
        chance, parts = edit(error, old.args_copy()[0], old.target_groups())
        targets = [target for part in parts for target in (stim.target_separator(), *part)][1:]
        single = stim.DetectorErrorModel()
        single.append("error", chance, targets, tag=old.tag)
        lines[places[error]] = str(single)
    if model.num_observables:
        lines.append(f"logical_observable L{model.num_observables - 1}")
    return stim.DetectorErrorModel("\n".join(lines))

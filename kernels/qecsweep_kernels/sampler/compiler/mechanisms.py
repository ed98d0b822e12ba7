"""Noise as mechanisms: the distinct signatures that its cases have, once the gauge is taken out.

Mechanisms are numbered by their first appearance in the circuit, and draws depend on that order.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qecsweep_kernels.sampler.compiler.core import Core
from qecsweep_kernels.sampler.compiler.masks import bits
from qecsweep_kernels.sampler.compiler.sensitivity import NoiseEffects, NoiseSites
from qecsweep_kernels.sampler.compiler.signature import NOTHING, OutputColumns, Signature, Span
from qecsweep_kernels.sampler.compiler.signature_table import Indices, SignatureTable
from qecsweep_kernels.shots.bits import Words
from qecsweep_kernels.shots.many_rows import numbered


@dataclass(frozen=True, slots=True)
class Channel:
    """Every site of one written instruction."""

    source: int
    cases: tuple[int, ...]
    mechanisms: Indices  # [site, case]


@dataclass(frozen=True, slots=True)
class Mechanisms:
    """Mechanism 0 does nothing. Those that differ only in measurement columns are a family, as is 0's."""

    signatures: SignatureTable
    families: Indices  # numbered by first appearance, so measurement columns do not change them
    first_members: Indices  # by family
    channels: list[Channel]
    coins: list[Signature]
    num_deciding_coins: int  # those after these flip only measurement columns


def collect_mechanisms(noise: NoiseEffects, core: Core, columns: OutputColumns) -> Mechanisms:
    """The cases of a loop's body are merged first, which leaves a third as many to be repeated."""
    basis, deciding, measurement_only = _gauge_out(core, columns)
    faults = SignatureTable.of(list(noise.faults), core.live_signs)
    prints = faults.fingerprints()
    merged = [_distinct_cases(faults, prints, stretch.sites) for stretch in noise.stretches]
    repeated = [
        table.repeated(stretch.passes, stretch.stride, stretch.end)
        for stretch, (table, _) in zip(noise.stretches, merged, strict=True)
    ]
    everything = SignatureTable.stacked([SignatureTable.of([NOTHING], core.live_signs), *repeated])
    del repeated
    signatures, numbers = everything.reduced(basis, core.live_signs).distinct()

    found: dict[int, tuple[tuple[int, ...], list[Indices]]] = {}
    first = 1
    for stretch, (table, cases) in zip(noise.stretches, merged, strict=True):
        by_pass = numbers[first : first + stretch.passes * len(table)].reshape(stretch.passes, -1)
        first += by_pass.size
        for source, (kinds, local) in _by_source(stretch.sites, cases).items():
            found.setdefault(source, (kinds, []))[1].append(by_pass.take(local, axis=1).ravel())
    channels = []
    for source in list(found):
        kinds, parts = found.pop(source)
        channels.append(Channel(source, kinds, np.concatenate(parts).reshape(-1, len(kinds))))

    families = first_members = np.arange(len(signatures), dtype=np.int32)
    if signatures.columns.max(initial=0) >= columns.first_measurement:
        is_first, families = numbered(signatures.with_outputs_below(columns.first_measurement).fingerprints())
        first_members = first_members[is_first]
    return Mechanisms(
        signatures, families, first_members, channels, deciding + measurement_only, len(deciding)
    )


def signs_are_fixed(noise: NoiseEffects, core: Core, columns: OutputColumns) -> bool:
    """Whether every shot runs the same rotations."""
    basis, coins, _ = _gauge_out(core, columns)
    faults = SignatureTable.of(list(noise.faults), core.live_signs)
    return not any(coin.signs for coin in coins) and not faults.reduced(basis, core.live_signs).signs.any()


def _gauge_out(
    core: Core, columns: OutputColumns
) -> tuple[list[Signature], list[Signature], list[Signature]]:
    """A basis of all that changes nothing, independent coins, and those that flip only measurements."""
    span = Span(columns.first_measurement)
    for symmetry in core.gauge:
        span.add(symmetry)
    coins = [span.add(coin) for coin in core.coins.values()]
    return (
        span.basis(),
        [coin for coin, is_new in coins if is_new],
        [coin for coin, is_new in coins if coin and not is_new],
    )


def _distinct_cases(
    faults: SignatureTable, prints: Words, sites: Sequence[NoiseSites]
) -> tuple[SignatureTable, Indices]:
    """The distinct signatures of all cases of all sites, and which of them each has, in the circuit's order.

    Fingerprints are linear, so equal cases are found before any is worked out.
    """
    by_kind: defaultdict[tuple[int, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    size = 0
    for operation, numbers in sites:
        starts, members = by_kind[operation.cases]
        starts += range(size, size := size + operation.num_sites * len(operation.cases), len(operation.cases))
        members += numbers
    # For each case of each kind: its place for each site, and the faults that it sums at each site.
    cases = []
    for kinds, (starts, members) in by_kind.items():
        by_fault = np.array(members, np.int32).reshape(-1, max(kinds).bit_length()).T
        places = np.array(starts, np.int64)
        cases += [(places + index, by_fault[list(bits(case))]) for index, case in enumerate(kinds)]
    case_prints = np.empty((size, 2), np.uint64)
    for places, summed in cases:
        case_prints[places] = np.bitwise_xor.reduce(prints.take(summed, axis=0))
    is_first, case_numbers = numbered(case_prints)
    owners, terms = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
    for places, summed in cases:
        new = np.flatnonzero(is_first[places])
        owners += [case_numbers[places[new]]] * len(summed)
        terms += list(summed[:, new])
    return faults.sums(int(is_first.sum()), np.concatenate(owners), np.concatenate(terms)), case_numbers


def _by_source(sites: Sequence[NoiseSites], cases: Indices) -> dict[int, tuple[tuple[int, ...], Indices]]:
    parts: dict[int, tuple[tuple[int, ...], list[Indices]]] = {}
    end = 0
    for operation, _ in sites:
        start, end = end, end + operation.num_sites * len(operation.cases)
        parts.setdefault(operation.source, (operation.cases, []))[1].append(cases[start:end])
    return {source: (kinds, np.concatenate(found)) for source, (kinds, found) in parts.items()}

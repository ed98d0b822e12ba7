"""Noise as mechanisms: the distinct signatures that its cases have, once the gauge is taken out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.compiler.core import Core
from qecsweep_kernels.compiler.operations import Noise
from qecsweep_kernels.compiler.signature import NOTHING, Columns, Signature, Span

NoiseSites = list[tuple[Noise, list[tuple[Signature, ...]]]]


@dataclass(frozen=True, slots=True)
class Channel:
    """Every site of one written instruction."""

    source: int
    cases: tuple[int, ...]
    mechanisms: NDArray[np.int32]  # [site, case]


@dataclass(frozen=True, slots=True)
class Mechanisms:
    """Mechanism 0 does nothing. Those that differ only in measurement columns are a family, as is 0's."""

    signatures: list[Signature]
    families: NDArray[np.int32]  # numbered by first appearance, so measurement columns do not change them
    channels: list[Channel]
    coins: list[Signature]
    num_deciding_coins: int  # those after these flip only measurement columns


def collect_mechanisms(noise: NoiseSites, core: Core, columns: Columns) -> Mechanisms:
    reduced, deciding, passengers = _gauge_out(core, columns)
    numbers = {NOTHING: 0}
    found: dict[int, tuple[Noise, list[int]]] = {}
    for operation, sites in noise:
        row = found.setdefault(operation.source, (operation, []))[1]
        for site in sites:
            cases = _cases(operation.cases, [reduced(fault) for fault in site])
            row += [numbers.setdefault(signature, len(numbers)) for signature in cases]
    channels = [
        Channel(source, operation.cases, np.array(row, np.int32).reshape(-1, len(operation.cases)))
        for source, (operation, row) in found.items()
    ]
    family_numbers: dict[Signature, int] = {}
    families = [
        family_numbers.setdefault(
            signature.with_outputs_below(columns.first_measurement), len(family_numbers)
        )
        for signature in numbers
    ]
    return Mechanisms(
        list(numbers), np.array(families, np.int32), channels, deciding + passengers, len(deciding)
    )


def signs_are_fixed(noise: NoiseSites, core: Core, columns: Columns) -> bool:
    """Whether every shot runs the same rotations."""
    reduced, coins, _ = _gauge_out(core, columns)
    faults = (fault for _, sites in noise for site in sites for fault in site)
    return not any(coin.signs for coin in coins) and not any(reduced(fault).signs for fault in faults)


def _gauge_out(
    core: Core, columns: Columns
) -> tuple[Callable[[Signature], Signature], list[Signature], list[Signature]]:
    """A fault's reduction, independent coins, and the coins that flip only measurement columns."""
    span = Span(columns.first_measurement)
    for symmetry in core.gauge:
        span.add(symmetry)
    coins = [span.add(coin) for coin in core.coins.values()]
    live = core.live_signs
    return (
        cache(lambda fault: span.reduced(fault.with_signs(live))),
        [coin for coin, is_new in coins if is_new],
        [coin for coin, is_new in coins if coin and not is_new],
    )


def _cases(cases: tuple[int, ...], faults: list[Signature]) -> list[Signature]:
    if len(cases) == len(faults):  # a chain, or one fault: each case is one fault
        return faults
    sums = [NOTHING]
    for fault in faults:
        sums += [fault, *(earlier ^ fault for earlier in sums[1:])]
    return [sums[case] for case in cases]

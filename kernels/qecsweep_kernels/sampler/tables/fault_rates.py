"""A point's probabilities, and the Poisson rates that equal them.

An independent fault of probability q < 1/2 is a Poisson process of rate -ln(1 - 2q) / 2, read modulo 2.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.circuit.model import Circuit, Instruction, written
from qecsweep_kernels.sampler.compiler.masks import parity
from qecsweep_kernels.sampler.compiler.mechanisms import Channel, Mechanisms

DIGITS = 60  # rates are differences of logarithms that nearly cancel
_ROUNDING = Decimal(10) ** (10 - DIGITS)

Groups = defaultdict[tuple[float, ...], list[NDArray[np.int32]]]  # case probabilities -> [site, case] blocks


class Events(NamedTuple):
    """Independent Poisson processes. Of a shot's events at one site other than 0, only the first acts."""

    rates: NDArray[np.float64]
    mechanisms: NDArray[np.int32]
    sites: NDArray[np.int32]


class Rates(NamedTuple):
    """Noise before it is tabulated."""

    events: Events  # one for each family, as its first member
    mechanisms: NDArray[np.float64]
    deciding: Groups  # the channels that are not Poisson, at sites that can change a shot's fate
    measurement_only: Groups  # those at the other sites, and all else that flips only measurement columns

    @property
    def faults_per_shot(self) -> float:
        exclusive = sum(sum(cases) * sum(map(len, blocks)) for cases, blocks in self.deciding.items())
        return float(self.events.rates.sum() + exclusive)


def noise_rates(mechanisms: Mechanisms, circuit: Circuit) -> Rates:
    deciding: Groups = defaultdict(list)
    measurement_only: Groups = defaultdict(list)
    by_mechanism = np.zeros(len(mechanisms.families))
    has_members = len(mechanisms.first_members) < len(by_mechanism)
    by_family = np.zeros(len(mechanisms.first_members)) if has_members else by_mechanism
    poisson: list[tuple[NDArray[np.int32], tuple[float, ...]]] = []
    for channel, probabilities in with_probabilities(mechanisms, circuit):
        if (rates := poisson_rates(channel.cases, probabilities)) is not None:
            poisson.append((channel.mechanisms, rates))
            continue
        decides = mechanisms.families[channel.mechanisms].any(axis=1)
        for groups, wanted in (
            (deciding, decides),
            (measurement_only, ~decides & channel.mechanisms.any(axis=1)),
        ):
            if wanted.any():
                groups[probabilities].append(channel.mechanisms[wanted])
    for numbers, weights in _cases(poisson):
        np.add.at(by_mechanism, numbers, weights)
        if has_members:
            np.add.at(by_family, mechanisms.families[numbers], weights)
    by_family[0] = by_mechanism[0] = 0
    for lone in np.flatnonzero((mechanisms.families == 0) & (by_mechanism > 0)):
        measurement_only[(-np.expm1(-2 * by_mechanism[lone]) / 2,)].append(np.array([[lone]], np.int32))
    events = Events(by_family, mechanisms.first_members, np.zeros(len(by_family), np.int32))
    return Rates(events, by_mechanism, deciding, measurement_only)


def _cases(
    channels: Sequence[tuple[NDArray[np.int32], tuple[float, ...]]],
) -> Iterator[tuple[NDArray[np.int32], NDArray[np.float64]]]:
    """The mechanism and the rate of each case at each site, in order. Runs of lone sites are joined."""
    for is_lone, run in groupby(channels, key=lambda channel: len(channel[0]) == 1):
        if is_lone:
            sites, rates = zip(*run, strict=True)
            yield np.concatenate(sites, axis=None), np.fromiter(chain.from_iterable(rates), float)
        else:
            yield from ((sites.ravel(), np.tile(rates, len(sites))) for sites, rates in run)


def with_probabilities(
    mechanisms: Mechanisms, circuit: Circuit
) -> Iterator[tuple[Channel, tuple[float, ...]]]:
    instructions = list(written(circuit))
    for channel in mechanisms.channels:
        yield channel, case_probabilities(instructions, channel.source, len(channel.cases))


def case_probabilities(instructions: Sequence[Instruction], source: int, num_cases: int) -> tuple[float, ...]:
    first = instructions[source]
    if first.name == "E":
        probabilities, nothing_yet = [], 1.0
        for link in instructions[source : source + num_cases]:
            probabilities.append(nothing_yet * link.args[0])
            nothing_yet *= 1 - link.args[0]
        return tuple(probabilities)
    return first.args if len(first.args) == num_cases else (first.args[0] / num_cases,) * num_cases


@lru_cache(maxsize=4096)
def poisson_rates(cases: tuple[int, ...], probabilities: tuple[float, ...]) -> tuple[float, ...] | None:
    """A rate per case, or None if no independent processes make this channel."""
    if sum(probabilities) >= 0.5:
        return None
    size = len(cases) + 1
    if len(cases) == 1 or sum(p > 0 for p in probabilities) <= 1:
        return tuple(-np.log1p(-2 * p) / 2 for p in probabilities)
    if size.bit_count() != 1 or set(cases) != set(range(1, size)):
        return None
    if len(set(probabilities)) == 1:
        return (-np.log1p(-size * probabilities[0]) / size,) * len(cases)
    with localcontext(prec=DIGITS):
        # A Walsh-Hadamard transform gives the channel's eigenvalues, and another the rates from their logs.
        exact = dict(zip(cases, map(Decimal, probabilities), strict=True))
        logs = {
            s: Decimal(1 - 2 * sum(p for case, p in exact.items() if parity(case & s))).ln() for s in cases
        }
        rates = [
            sum(log * (1 - 2 * parity(case & s)) for s, log in logs.items()) / Decimal(size) for case in cases
        ]
        return None if min(rates) < -_ROUNDING else tuple(max(0.0, float(rate)) for rate in rates)

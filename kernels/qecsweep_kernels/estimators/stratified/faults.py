"""The faults that a stratum counts.

They are the events of Poisson processes, so that given their number they are independent and alike. A site of
a channel that is not Poisson, and fires with probability q, equals a process of rate -ln(1 - q) of which only
the first event acts. Sites that fire half of the time or more are not counted, and are drawn as usual.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.compiler.mechanisms import Channel
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.tables.fault_rates import (
    Events,
    Groups,
    Rates,
    poisson_rates,
    with_probabilities,
)


@dataclass(frozen=True, slots=True)
class Faults:
    rates: Rates
    layout: Hashable  # with equal structure and layout, programs have the same events at other rates

    @property
    def mean(self) -> float:
        return float(self.rates.events.rates.sum())

    @property
    def shares(self) -> NDArray[np.float64]:
        """The chance that a fault is each event."""
        return self.rates.events.rates / (self.mean or 1)

    def ratios_to(self, sampled: "Faults") -> NDArray[np.float64]:
        """Per event, the factor that it gives the likelihood ratio of a shot drawn from `sampled`."""
        own, other = self.shares, sampled.shares
        return np.divide(own, other, out=np.where(own > 0, math.inf, 0), where=other > 0)

    def mean_square_ratio(self, sampled: "Faults") -> float:
        """Shots of n faults are worth their number over the nth power of this."""
        return max(1.0, float(self.shares @ self.ratios_to(sampled)))


@dataclass(frozen=True, slots=True)
class Origin:
    """A channel's part in the events. Several channels can add to the rate of one."""

    channel: Channel
    events: NDArray[np.int64]  # [site, case]; event 0 never happens
    rates: tuple[float, ...]  # by case


def counted_faults(program: Program) -> Faults:
    parts, layout, num_sites = [program.rates.events], [], 0
    uncounted: Groups = defaultdict(list)
    for channel, probabilities, sites in _exclusive_channels(program):
        rates = _exclusive_rates(probabilities)
        layout.append((channel.source, None if rates else probabilities))
        if rates:
            numbers = np.arange(num_sites + 1, num_sites + 1 + sites.sum(), dtype=np.int32)
            mechanisms = channel.mechanisms[sites].ravel()
            parts.append(Events(np.tile(rates, len(numbers)), mechanisms, numbers.repeat(len(rates))))
            num_sites += len(numbers)
        else:
            uncounted[probabilities].append(channel.mechanisms[sites])
    events = Events(*map(np.concatenate, zip(*parts, strict=True)))
    return Faults(program.rates._replace(events=events, deciding=uncounted), tuple(layout))


def origins(program: Program) -> Iterator[Origin]:
    mechanisms = program.compiled.mechanisms
    for channel, probabilities in with_probabilities(mechanisms, program.task.circuit):
        if rates := poisson_rates(channel.cases, probabilities):
            yield Origin(channel, mechanisms.families[channel.mechanisms].astype(np.int64), rates)
    first = len(program.rates.events.rates)
    for channel, probabilities, sites in _exclusive_channels(program):
        if rates := _exclusive_rates(probabilities):
            events, count = np.zeros(channel.mechanisms.shape, np.int64), int(sites.sum()) * len(rates)
            events[sites] = np.arange(first, first + count).reshape(-1, len(rates))
            first += count
            yield Origin(channel, events, rates)


def _exclusive_channels(program: Program) -> Iterator[tuple[Channel, tuple[float, ...], NDArray[np.bool_]]]:
    """Each with its probabilities, and which of its sites can change anything."""
    for channel, probabilities in with_probabilities(program.compiled.mechanisms, program.task.circuit):
        if poisson_rates(channel.cases, probabilities) is None and channel.mechanisms.any():
            yield channel, probabilities, np.asarray(channel.mechanisms.any(axis=1))


def _exclusive_rates(probabilities: tuple[float, ...]) -> tuple[float, ...] | None:
    fires = sum(probabilities)
    return tuple(-math.log1p(-fires) * p / fires for p in probabilities) if fires < 0.5 else None

"""A channel's probabilities, and the Poisson rates that equal them.

An independent fault of probability q < 1/2 is a Poisson process of rate -ln(1 - 2q) / 2, read modulo 2.
"""

from collections.abc import Sequence
from decimal import Decimal, localcontext
from functools import lru_cache

import numpy as np

from qecsweep_kernels.circuit.model import Instruction

DIGITS = 60  # rates are differences of logarithms that nearly cancel
_ROUNDING = Decimal(10) ** (10 - DIGITS)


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
        logs = {s: Decimal(1 - 2 * sum(p for case, p in exact.items() if _odd(case & s))).ln() for s in cases}
        rates = [
            sum(log * (1 - 2 * _odd(case & s)) for s, log in logs.items()) / Decimal(size) for case in cases
        ]
        return None if min(rates) < -_ROUNDING else tuple(max(0.0, float(rate)) for rate in rates)


def _odd(mask: int) -> int:
    return mask.bit_count() & 1

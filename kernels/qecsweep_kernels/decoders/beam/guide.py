"""The guide of a search: how likely each error is to flip each of its detectors, by belief propagation.

Messages pass between the checks and the halves of errors, and between the two halves of one error. That
spares the short loops of the whole graph, on which the method would not settle. guide.cu is the twin.

A chance enters a check as a *term*: twice its odds, or those of the opposite if they are less, plus 1 if
the chance is above 1/2. A sum of terms then has the likelier parity in its lowest bit, and above that the
odds of the other parity, to first order. Terms are integers, so one can be taken out of a sum exactly.
The guide decides only which states a search keeps. None of its numbers enters a state's chance.
"""

from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.beam.sweep import WARP, Common, Halves, Sweep
from qecsweep_kernels.decoders.models.conditionals import PER_NAT
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.hardware.intrinsics import bit_length
from qecsweep_kernels.hardware.jit import compiled, inner, stage
from qecsweep_kernels.shots.records import DeviceArray

GUIDE_SOURCE = Path(__file__).with_name("guide.cu")
ODDS_ONE = 2**21  # in a term. A sum has room for a thousand such
CODE_DIGITS = 11  # a term is stored in 16 bits: a shift, so many digits, and its lowest bit
_ONE, _DAMPING, _LEAST_RATIO = np.float32(1), np.float32(0.25), np.float32(2.0**-40)
_WEIGHT_SHIFT = 3  # of the table of odds
_LEAST_LOG_ODDS = -20
_USUAL_WEIGHT = 7  # nats. Terms cannot hold the odds of far heavier errors, so the guide scales those down
HALF_BITS = 20  # of a link, for the other half's number. The rest is the leading bits of the error's odds
_THREADS_PER_PROCESSOR = 2048


class Guidance(NamedTuple):
    """A row for each shot."""

    codes: DeviceArray  # the term of each edge of each error
    hot: DeviceArray  # by error: so likely that the search must let it come together with the next
    totals: DeviceArray  # by step: the sum of its detector's terms, and of whether that is lit


class Settings(NamedTuple):
    iterations: np.int32
    trust: np.float32  # the share of the messages in a chance; the rest is the prior's
    hot_chance: np.float32


def weight_scale(sweep: Sweep) -> float:
    """By which the search multiplies what the guide says."""
    return max(1.0, sweep.errors.typical_weight / _USUAL_WEIGHT)


class Guide:
    def __init__(self, sweep: Sweep, settings: Settings, xp: Any) -> None:
        self._sweep, self._settings, self._xp = sweep, settings, xp
        step = 2**_WEIGHT_SHIFT / PER_NAT / weight_scale(sweep)
        odds = np.exp(np.arange(0, _LEAST_LOG_ODDS, -step)).astype(np.float32).view(np.uint32)
        self._odds = xp.asarray(
            (odds + 2 ** (HALF_BITS - 2) >> HALF_BITS - 1 << HALF_BITS - 1).view(np.float32)
        )
        common, halves = sweep.common, sweep.halves
        if len(halves.edge_lists) > 2**HALF_BITS:
            raise InputError(
                f"A beam search takes at most {2**HALF_BITS:,} errors of one basis, and the model has "
                f'{len(halves.edge_lists):,}. Use fewer rounds, or decoder = "best".'
            )
        self._sizes = (
            len(common.detectors),
            len(halves.edge_lists),
            len(halves.edge_checks),
            len(common.weights),
        )
        if xp is not np:
            edge_checks = halves.edge_checks.astype(np.uint16 if self._in_shared[0] else np.int32)
            tables = *common[:2], halves.edge_lists, edge_checks, halves.error_lists, halves.of_errors
            self._tables = [xp.asarray(table) for table in tables]
            self._members, self._others = (xp.asarray(column.copy()) for column in halves.members.T)

    def run(self, syndromes: DeviceArray, priors: DeviceArray) -> Guidance:
        """`priors` has a row for each shot, which may all be one."""
        xp, shots, (checks, halves, half_edges, errors) = self._xp, len(syndromes), self._sizes
        edges = int(self._sweep.common.first_edges[-1])
        found = Guidance(
            xp.empty((shots, edges), np.uint16),
            xp.empty((shots, errors), bool),
            xp.empty((shots, checks), np.uint32),
        )
        if xp is np:
            sizes = half_edges, half_edges, errors, halves, halves, halves
            messages = _Messages._make(np.zeros(size, np.float32) for size in sizes)
            messages = messages._replace(terms=messages.terms.view(np.uint32))
            # Numba spares an unsigned index the test for counting from the end.
            unsigned = Halves._make(table.view(np.uint32) for table in self._sweep.halves)
            tables = self._sweep.common, unsigned, self._odds, self._settings
            for shot, syndrome in enumerate(np.ascontiguousarray(syndromes).view(np.int64)):
                outputs = (column[shot] for column in found)
                _guide(
                    *tables,
                    messages,
                    np.zeros((2, checks), np.int64),
                    syndrome,
                    priors[shot].copy(),
                    *outputs,
                )
        elif shots:
            self._launch(syndromes, priors, found)
        return found

    @property
    def _in_shared(self) -> list[int]:
        """The bytes there of the checks' sums and of the halves' ratios. Two blocks must fit."""
        most = self._xp.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] // 2 - 1024
        sizes = 8 * self._sizes[0], 4 * self._sizes[1]
        return [size * (total <= most) for size, total in zip(sizes, accumulate(sizes), strict=True)]

    @property
    def defines(self) -> cuda.Defines:
        return {
            "THREADS": 1024 if self._sizes[1] > 8192 else 512,
            "SUMS_IN_SHARED": int(self._in_shared[0] > 0),
            "RATIOS_IN_SHARED": int(self._in_shared[1] > 0),
            "ODDS_ONE": ODDS_ONE,
            "CODE_DIGITS": CODE_DIGITS,
            "HALF_BITS": HALF_BITS,
            "DAMPING": f"{float(_DAMPING).hex()}f",
            "LEAST_RATIO": f"{float(_LEAST_RATIO).hex()}f",
        }

    def _launch(self, syndromes: DeviceArray, priors: DeviceArray, found: Guidance) -> None:
        xp, shots, (checks, halves, half_edges, _) = self._xp, len(syndromes), self._sizes
        processors = xp.cuda.Device().attributes["MultiProcessorCount"]
        threads = int(self.defines["THREADS"])
        blocks = min(shots, _THREADS_PER_PROCESSOR // threads * processors)
        own_priors = priors.strides[0] != 0
        levels = (priors if own_priors else priors[:1]) >> _WEIGHT_SHIFT
        odds = xp.ascontiguousarray(self._odds[xp.minimum(levels, len(self._odds) - 1)])
        links = odds.view(np.int32).take(self._members, axis=1) << 1 | self._others
        arguments = (
            *(syndromes, np.int64(syndromes.strides[0] // 8), np.int32(shots)),
            *(odds, links, np.int32(own_priors), *self._tables),
            *map(np.int32, (*self._sizes, links.shape[1])),
            *self._settings,
            xp.empty(blocks * (half_edges + 3 * halves + 2 * checks), np.float32),
            *found,
        )
        kernel = cuda.load_module(GUIDE_SOURCE, self.defines).get_function("guide")
        kernel.max_dynamic_shared_size_bytes = shared_bytes = sum(self._in_shared)
        kernel((blocks,), (threads,), arguments, shared_mem=shared_bytes)


class _Messages(NamedTuple):
    chances: NDArray[np.float32]  # by edge of a half: what it tells that check
    terms: NDArray[np.uint32]  # of those chances
    priors: NDArray[np.float32]  # by error, as odds
    odds: NDArray[np.float32]  # by half: from its errors, and so from their other halves
    heard: NDArray[np.float32]  # the likelihood ratio from its checks
    ratios: NDArray[np.float32]  # that which it tells each of its errors


@inner
def _term_of(chance: Any) -> int:
    lesser = min(chance, _ONE - chance)
    return int(lesser * (_ONE / (_ONE - lesser)) * np.float32(ODDS_ONE)) << 1 | int(chance > 0.5)


@inner
def _odds_in(terms: int) -> Any:
    return np.float32(min(max((terms & 0xFFFFFFFF) >> 1, 1), ODDS_ONE)) * np.float32(1 / ODDS_ONE)


@inner
def _bounded(ratio: Any) -> Any:
    return min(max(ratio, _LEAST_RATIO), _ONE / _LEAST_RATIO)


@inner
def _code_of(term: int) -> int:
    shift = max(bit_length(term >> 1) - CODE_DIGITS, 0)
    return int((shift << CODE_DIGITS | term >> 1 >> shift) << 1 | term & 1)


@inner
def term_in(code: int) -> int:
    return (code >> 1 & (1 << CODE_DIGITS) - 1) << (code >> CODE_DIGITS + 1) << 1 | code & 1


@inner
def _entry(lists: Any, half: int, rank: int) -> Any:
    return np.uint32(lists[half, 0] + WARP * rank)


@stage
def _tell_checks(halves: Halves, own: _Messages, sums: Any, earlier: Any, is_first: bool) -> None:
    for half in range(len(own.odds) - 1):
        total = np.float32(0)
        for rank in range(halves.error_lists[half, 1]):
            entry = _entry(halves.error_lists, half, rank)
            total += own.priors[halves.members[entry, 0]] * own.ratios[halves.members[entry, 1]]
        own.odds[half] = total
        belief = total * own.heard[half]
        for rank in range(halves.edge_lists[half, 1]):
            edge = _entry(halves.edge_lists, half, rank)
            yes, no = belief, _ONE
            if not is_first:
                others = earlier[halves.edge_checks[edge]] - own.terms[edge]
                yes, no = (yes * _odds_in(others), no) if others & 1 else (yes, _odds_in(others))
            chance = min(yes * (_ONE / (yes + no)), _ONE)
            if not is_first:
                chance = _DAMPING * own.chances[edge] + (_ONE - _DAMPING) * chance
            own.chances[edge] = max(chance, _LEAST_RATIO)
    # Apart, as these loops have no long chain of divisions to wait for.
    for edge in range(len(own.terms)):
        own.terms[edge] = _term_of(own.chances[edge])
    for edge in range(len(own.terms)):
        sums[halves.edge_checks[edge]] += own.terms[edge]


@stage
def _hear_checks(halves: Halves, own: _Messages, sums: Any) -> None:
    for half in range(len(own.odds) - 1):
        ratio = _ONE
        for rank in range(halves.edge_lists[half, 1]):
            edge = _entry(halves.edge_lists, half, rank)
            terms = sums[halves.edge_checks[edge]] - own.terms[edge]
            ratio = _bounded(ratio * (_ONE / _odds_in(terms) if terms & 1 else _odds_in(terms)))
        others = min(own.odds[half], _ONE)
        own.heard[half], own.ratios[half] = ratio, _bounded((ratio + others) / (_ONE + ratio * others))


@compiled
def _guide(
    common: Common,
    halves: Halves,
    table: Any,
    settings: Settings,
    own: _Messages,
    both_sums: Any,
    syndrome: Any,
    priors: Any,
    codes: Any,
    hot: Any,
    totals: Any,
) -> None:
    for error in range(len(priors)):
        own.priors[error] = table[min(priors[error] >> _WEIGHT_SHIFT, len(table) - 1)]
    own.heard[:] = 1
    own.ratios[:] = 1
    for iteration in range(settings.iterations + 2):
        sums = both_sums[iteration % 2]
        for check, detector in enumerate(common.detectors):
            sums[check] = syndrome[detector >> 6] >> (detector & 63) & 1
        if iteration <= settings.iterations:
            _tell_checks(halves, own, sums, both_sums[1 - iteration % 2], iteration == 0)
        if iteration < settings.iterations:
            _hear_checks(halves, own, sums)

    # Each error gets its share of what its halves tell their checks.
    sums, place = both_sums[(settings.iterations + 1) % 2], 0
    for error in range(len(hot)):
        prior, hot[error] = own.priors[error], False
        rest = (_ONE - settings.trust) * (prior / (_ONE + prior))
        for side in range(2):
            half, other = halves.of_errors[error, side], halves.of_errors[error, 1 - side]
            share = settings.trust * (prior * own.ratios[other] / own.odds[half])
            for rank in range(halves.edge_lists[half, 1]):
                edge = _entry(halves.edge_lists, half, rank)
                chance = max(share, _LEAST_RATIO) * own.chances[edge] + rest
                codes[place] = code = _code_of(_term_of(min(chance, _ONE)))
                sums[halves.edge_checks[edge]] += term_in(code)
                hot[error] |= chance >= settings.hot_chance
                place += 1
    for check in range(len(totals)):
        totals[check] = sums[check]

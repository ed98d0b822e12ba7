"""Answers to recent syndromes, kept on the device, so that a decoder sees only new and distinct ones.

Invariant: syndromes are compared in full. A hash only chooses where to look, so it decides no result.
"""

from dataclasses import replace

import numpy as np

from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Target, Wrapper, watched_by
from qecsweep_kernels.shots.records import DeviceArray

CACHE_BYTES = {"cpu": 2**24, "gpu": 2**27}
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Cached(Wrapper):
    """A slot holds one syndrome and its answer. At first every slot holds the empty syndrome."""

    def __init__(self, inner: CompiledStage, num_detectors: int, target: Target) -> None:
        """The stage must always fill the same columns.

        Its custom counts are dropped, as they would depend on what the cache holds.
        """
        super().__init__(inner)
        xp, watched = target.xp, watched_by(inner, num_detectors)
        self._xp, self._watched = xp, xp.asarray(watched)
        empty = inner.decode(xp.zeros((1, len(watched)), np.uint64))
        slot_bytes = max(8, watched.nbytes + sum(column.nbytes for column in empty.columns.values()))
        slot_bits = max((CACHE_BYTES[target.device] // slot_bytes).bit_length() - 1, 1)
        self._shift = np.uint64(64 - slot_bits)
        self._syndromes = xp.zeros((2**slot_bits, len(watched)), np.uint64)
        # Most decoders never set a flag, and each column costs every shot a lookup.
        kept = {
            name: column for name, column in empty.columns.items() if column.dtype != bool or column.any()
        }
        self._answers = Decoded(**kept).take(xp.zeros(2**slot_bits, np.int32))

    def decode(self, syndromes: DeviceArray) -> Decoded:
        xp, syndromes = self._xp, syndromes & self._watched
        hashes = self._hashes(syndromes)
        slots = (hashes >> self._shift).astype(np.int64)
        decoded = self._answers.take(slots)
        missed = xp.flatnonzero(self._differ(self._syndromes.take(slots, axis=0), syndromes))
        if len(missed):
            # This order puts equal syndromes side by side, and equal slots too.
            missed = missed[xp.argsort(hashes[missed])]
            starts = self._run_starts(syndromes.take(missed, axis=0))
            firsts = missed[starts]
            distinct = syndromes.take(firsts, axis=0)
            answers = self.inner.decode(distinct)
            for flag in answers.columns.keys() - decoded.columns.keys():
                if answers.columns[flag].any():
                    self._answers = replace(self._answers, **{flag: xp.zeros(len(self._syndromes), bool)})
                    decoded = replace(decoded, **{flag: xp.zeros(len(syndromes), bool)})
                else:
                    answers = Decoded(
                        **{name: column for name, column in answers.columns.items() if name != flag}
                    )
            decoded.put(missed, answers.take(xp.cumsum(starts) - 1))
            self._store(slots[firsts], distinct, answers)
        return decoded

    def _store(self, sorted_slots: DeviceArray, syndromes: DeviceArray, answers: Decoded) -> None:
        # Two rows written to one slot at once could mix on a GPU.
        chosen = self._xp.flatnonzero(self._run_starts(sorted_slots[:, None]))
        slots = sorted_slots[chosen]
        self._syndromes[slots] = syndromes.take(chosen, axis=0)
        self._answers.put(slots, answers.take(chosen))

    def _hashes(self, rows: DeviceArray) -> DeviceArray:
        hashes = self._xp.zeros(len(rows), np.uint64)
        for word in range(rows.shape[1]):
            hashes ^= rows[:, word]
            hashes *= _MULTIPLIER
            hashes ^= hashes >> np.uint64(32)
        return hashes * _MULTIPLIER

    def _differ(self, left: DeviceArray, right: DeviceArray) -> DeviceArray:
        # Column by column, since reductions along a short axis are slow on both devices.
        unequal = left != right
        differ = self._xp.zeros(len(left), bool)
        for word in range(left.shape[1]):
            differ |= unequal[:, word]
        return differ

    def _run_starts(self, rows: DeviceArray) -> DeviceArray:
        starts = self._xp.ones(len(rows), bool)
        starts[1:] = self._differ(rows[1:], rows[:-1])
        return starts

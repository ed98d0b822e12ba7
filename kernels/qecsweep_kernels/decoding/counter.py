"""Counts with decoding: sample a batch, get a verdict on each kept shot, and tally.

Invariant: a verdict depends on its syndrome alone, so batches, the memo and the pool change no count.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from qecsweep_kernels.counts import Counts
from qecsweep_kernels.decoding.check import host_decoder
from qecsweep_kernels.decoding.host import DecoderPool, HostDecoder
from qecsweep_kernels.decoding.memo import SyndromeMemo
from qecsweep_kernels.decoding.spec import DecoderSpec
from qecsweep_kernels.decoding.tally import Tally
from qecsweep_kernels.matching.bits import word_count
from qecsweep_kernels.records import DeviceArray

if TYPE_CHECKING:
    from qecsweep_kernels.engine import Engine
    from qecsweep_kernels.matching.decoder import MatchingDecoder

HANDED_OVER = "handed_to_pymatching"
MEMO_BYTES = {"cpu": 2**24, "gpu": 2**27}
BATCH_BYTES = {"cpu": 2**22, "gpu": 2**29}


class Counter(Protocol):
    def counts(self, shots: int, shot_offset: int) -> Counts: ...


def open_counter(engine: "Engine", spec: DecoderSpec, pool: DecoderPool | None = None) -> Counter:
    """Raises InputError for a decoder that does not fit the circuit. With no pool, this process decodes."""
    return DecodedCounter(engine, spec, pool) if spec.decodes else engine


class DecodedCounter:
    def __init__(self, engine: "Engine", spec: DecoderSpec, pool: DecoderPool | None) -> None:
        census = engine.program.census
        self._engine = engine
        self._pool = pool
        self._postselects = bool(engine.program.postselect)
        self._host = host_decoder(spec, engine.program)
        self._watched = engine.xp.asarray(self._host.watched)
        self._reports_handover = engine.device == "gpu" and spec.is_one_of(("matching",))
        self._on_device = _device_matching(self._host, engine) if self._reports_handover else None
        self._tally = Tally(census.num_observables, engine.program.scored, spec.gaps, engine.xp)
        row_words = (
            word_count(census.num_detectors) + word_count(census.num_observables) + census.num_exp_vals
        )
        self._batch_shots = max(BATCH_BYTES[engine.device] // (8 * (row_words + 1)), 1)

    def counts(self, shots: int, shot_offset: int) -> Counts:
        total = Counts()
        for start in range(0, shots, self._batch_shots):
            total += self._batch_counts(min(self._batch_shots, shots - start), shot_offset + start)
        return total

    def _batch_counts(self, shots: int, shot_offset: int) -> Counts:
        records = self._engine.records(shots, shot_offset)
        arrays = records.detectors, records.observables, records.exp_vals
        if self._postselects:
            kept = self._engine.xp.flatnonzero(~records.discarded)
            arrays = arrays[0][kept], arrays[1][kept], arrays[2][kept]
        syndromes, observables, exp_vals = arrays
        verdicts, handed_over = self._verdicts(syndromes)
        counts = self._tally.counts(shots, observables, exp_vals, verdicts)
        if self._reports_handover and handed_over:
            return replace(counts, custom_counts={**counts.custom_counts, HANDED_OVER: handed_over})
        return counts

    def _verdicts(self, syndromes: DeviceArray) -> tuple[DeviceArray, int]:
        """Also how many shots were left to the host decoder."""
        if self._on_device is None:
            return self._memo.verdicts(syndromes & self._watched), len(syndromes)
        verdicts, unsolved = self._on_device.decode(syndromes)
        left = self._engine.xp.flatnonzero(unsolved)
        if len(left):
            verdicts[left] = self._memo.verdicts(syndromes[left] & self._watched)
        return verdicts, len(left)

    @cached_property
    def _memo(self) -> SyndromeMemo:
        decode = self._host.decode if self._pool is None else partial(self._pool.decode, self._host)
        return SyndromeMemo(decode, len(self._watched), MEMO_BYTES[self._engine.device], self._engine.xp)


def _device_matching(host: HostDecoder, engine: "Engine") -> "MatchingDecoder | None":
    """None if the graph is past the limits of the GPU matcher."""
    from qecsweep_kernels import cuda
    from qecsweep_kernels.decoding.pymatching_decoder import PyMatchingDecoder
    from qecsweep_kernels.matching.decoder import MatchingDecoder
    from qecsweep_kernels.matching.device import TIERS, DeviceMatcher, fits_on_device

    assert isinstance(host, PyMatchingDecoder)
    if not fits_on_device([host.problem.graph, *host.problem.complements]):
        return None
    open_matcher = partial(DeviceMatcher, xp=engine.xp, load_module=cuda.load_module, tiers=TIERS)
    return MatchingDecoder(host.problem, open_matcher, engine.xp)

"""Any range of the shots in an experiment's files. A pipe serves too, if the ranges follow one another."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import to_words
from qecsweep_kernels.shots.conversion import Conversion, Converter
from qecsweep_kernels.shots.delimited_rows import DetsReader, DigitsReader, HitsReader, R8Reader
from qecsweep_kernels.shots.fixed_rows import B8Reader, NpyReader, Ptb64Reader
from qecsweep_kernels.shots.records import DeviceArray, Records
from qecsweep_kernels.shots.rows import Bytes, Field, RowReader
from qecsweep_kernels.shots.soft_rows import SOFT_READERS, bits_and_doubts

READERS: dict[str, type[RowReader]] = {
    "01": DigitsReader,
    "b8": B8Reader,
    "r8": R8Reader,
    "ptb64": Ptb64Reader,
    "hits": HitsReader,
    "dets": DetsReader,
    "npy": NpyReader,
}
_COUNTED_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class ShotFile:
    path: Path
    form: str
    hint: str = ""  # what else to try if its rows have the wrong width

    def open(self, *fields: Field) -> RowReader:
        return READERS[self.form](self.path, fields, self.hint)


@dataclass(frozen=True, slots=True)
class SoftFile(ShotFile):
    """Its rows are not packed: they hold the probability that each measurement was 1."""

    def open(self, *fields: Field) -> RowReader:
        return SOFT_READERS[self.form](self.path, fields, self.hint)


@dataclass(frozen=True, slots=True)
class Recording:
    """With no true flips, in either file or from a conversion, every observable is 0."""

    events: ShotFile  # detection events, or with a conversion measurements
    truths: ShotFile | None = None
    appends_truths: bool = False  # each row of `events` ends with its true flips
    conversion: Conversion | None = None
    sweep_bits: ShotFile | None = None

    @property
    def files(self) -> list[ShotFile]:
        return [file for file in (self.events, self.truths, self.sweep_bits) if file]

    @property
    def may_lack_flips(self) -> bool:
        """Whether the files' forms would not show it if the true flips were missing."""
        if self.truths:
            return self.truths.form in ("dets", "hits")
        return self.appends_truths and self.events.form in ("b8", "dets", "hits", "npy")


class RecordedShots:
    """A `ShotReader`."""

    postselects = False

    def __init__(self, recording: Recording, contents: Contents, xp: Any) -> None:
        self._flips, self._xp = Field("observable", contents.num_observables), xp
        conversion, self._appends = recording.conversion, recording.appends_truths
        self._is_soft = isinstance(recording.events, SoftFile)
        self._convert = Converter(conversion, xp) if conversion else None
        if conversion:
            self._events = recording.events.open(Field("measurement", conversion.num_measurements))
            second, field = recording.sweep_bits, Field("sweep bit", conversion.num_sweep_bits)
        else:
            detectors = Field("detector", contents.num_detectors)
            self._events = recording.events.open(detectors, *[self._flips] * self._appends)
            second, field = recording.truths, self._flips
        self._second = second.open(field) if second else None

    def records(self, shots: int, shot_offset: int) -> Records:
        return self.records_of(self.rows(shots, shot_offset))

    def rows(self, shots: int, shot_offset: int) -> list[Bytes]:
        """Of each file, on the host."""
        rows = [self._events.read(shots, shot_offset)]
        if shots and not shot_offset and not len(rows[0]):
            raise InputError(f"{self._events.name} has no shots. Check what wrote it.")
        if self._second:
            rows.append(self._second.read(shots, shot_offset))
            if len(rows[0]) != len(rows[1]):
                raise self._unequal_lengths(self._second, [shot_offset + len(own) for own in rows])
        return rows

    def records_of(self, rows: list[Bytes]) -> Records:
        xp, shots, doubts = self._xp, len(rows[0]), None
        first, *others = map(xp.asarray, self._split(*rows) if self._appends else rows)
        if self._is_soft:
            first, doubts = bits_and_doubts(first, xp)
        words = [to_words(first, not self._is_soft, xp), *(to_words(own, True, xp) for own in others)]
        detectors, observables = self._convert(*words) if self._convert else self._with_flips(*words)
        kept, nothing = xp.zeros(shots, bool), xp.zeros((shots, 0))
        return Records(detectors, observables, observables[:, :0], kept, nothing, doubts=doubts)

    def _with_flips(
        self, detectors: DeviceArray, flips: DeviceArray | None = None
    ) -> tuple[DeviceArray, DeviceArray]:
        if flips is None:
            flips = self._xp.zeros((len(detectors), -(-self._flips.size // 64)), np.uint64)
        return detectors, flips

    def _split(self, packed: Bytes) -> list[Bytes]:
        whole, spare = divmod(self._events.fields[0].size, 8)
        last = np.unpackbits(packed[:, whole:], axis=1, bitorder="little")
        observables = np.packbits(last[:, spare : spare + self._flips.size], axis=1, bitorder="little")
        detectors = packed[:, : whole + (spare > 0)].copy()
        detectors[:, whole:] &= np.uint8(2**spare - 1)
        return [detectors, observables]

    def _unequal_lengths(self, second: RowReader, lengths: list[int]) -> InputError:
        for index, reader in enumerate((self._events, second)):
            while more := len(reader.read(1 + _COUNTED_BYTES // reader.width, lengths[index])):
                lengths[index] += more
        return InputError(
            f"{self._events.name} has {lengths[0]:,} shots of {self._events.holds}, but {second.name} has "
            f"{lengths[1]:,} of {second.holds}. Check the model and the formats."
        )

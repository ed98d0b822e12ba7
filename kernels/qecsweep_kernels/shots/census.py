"""One pass over a whole recording, which finds any fault of its files before a shot is decoded."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import transposed
from qecsweep_kernels.shots.recorded import RecordedShots, Recording, SoftFile
from qecsweep_kernels.shots.rows import Bytes

_BATCH_BITS = 2**22


@dataclass(frozen=True, slots=True)
class Census:
    shots: int
    digest: str  # of the files' bits, whatever their formats
    detections: tuple[int, ...]  # of each detector
    stamps: tuple[tuple[int, int], ...]  # each file's size and time of change, before it was read

    def confirm(self, recording: Recording, contents: Contents) -> None:
        """Other shots must not be counted under this digest. A node's own copy has other stamps."""
        if _stamps(recording) != self.stamps and take_census(recording, contents).digest != self.digest:
            names = " or ".join(str(file.path) for file in recording.files)
            raise InputError(f"{names} has changed since the run began. Run again once the files are whole.")


def check_plain_files(recording: Recording) -> None:
    for file in recording.files:
        if file.path.exists() and not file.path.is_file():
            raise InputError(f"{file.path} is read more than once, so it must be a plain file.")


def take_census(recording: Recording, contents: Contents) -> Census:
    check_plain_files(recording)
    stamps, reader = _stamps(recording), RecordedShots(recording, contents, np)
    hashes = [hashlib.sha256() for _ in recording.files]
    shots, detections, has_flips = 0, np.zeros(contents.num_detectors, np.int64), False
    width = max(64, contents.num_detectors, contents.num_measurements)
    for rows in _batches(reader, 64 * (1 + _BATCH_BITS // 64 // width)):
        for running, own in zip(hashes, rows, strict=True):
            running.update(np.ascontiguousarray(own).data)
        records = reader.records_of(rows)
        fired = np.bitwise_count(transposed(records.detectors, np)[: len(detections)])
        detections += fired.sum(axis=1, dtype=np.int64)
        shots, has_flips = shots + len(rows[0]), has_flips or bool(records.observables.any())
    if recording.may_lack_flips and not has_flips and detections.any():
        raise InputError(
            f"No shot has a flipped observable, so {recording.files[-1].path} seems to hold none. "
            "Give the true flips in a 01 file."
        )
    kind = "measurements" if recording.conversion else "detectors"
    kind += " soft" * isinstance(recording.events, SoftFile)
    digest = hashlib.sha256(" ".join([kind, *(running.hexdigest() for running in hashes)]).encode())
    return Census(shots, digest.hexdigest(), tuple(detections.tolist()), stamps)


def _batches(reader: RecordedShots, size: int) -> Iterator[list[Bytes]]:
    for first in count(0, size):
        if not len((rows := reader.rows(size, first))[0]):
            return
        yield rows


def _stamps(recording: Recording) -> tuple[tuple[int, int], ...]:
    with suppress(OSError):  # the reader says which file it is
        return tuple((found.st_size, found.st_mtime_ns) for found in (f.path.stat() for f in recording.files))
    return ()

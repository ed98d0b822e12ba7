"""How a folder's counts came about: a record of each run in runs/, and the files that it read in inputs/.

Invariant: a record names only archives that are already stored. It holds no variable of the environment, and
no address with its credentials.
"""

import hashlib
import io
import json
import re
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel, ValidationError

from qecsweep.inputs.reading import Reading
from qecsweep.store.failures import DamagedFileError
from qecsweep.store.folder import Folder

RUNS, INPUTS = "runs", "inputs"
_MOST_BYTES = 2**32  # of one archive, unpacked
_LOSS = "no counts are lost, only the record of one run"


class RunRecord(BaseModel):
    started: str
    command: list[str]
    versions: dict[str, str]
    config_file: str | None = None
    config: dict[str, Any] | None = None  # if it was given as a dict
    overrides: list[str] = []
    folder: str  # to which the config's paths are relative
    home: str
    lacks: str | None = None  # what the folder cannot hold of this run
    inputs: list[str] = []  # archives


class Provenance:
    """Of the present run. A large grid reads files as it goes, so the record grows."""

    def __init__(self, record: RunRecord, reading: Reading) -> None:
        self.record, self._reading = record, reading
        self._name = f"{RUNS}/{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{uuid.uuid4().hex[:8]}.json"
        self._stored: int | None = None  # how many of the files

    def news(self, folder: Folder) -> Iterator[Callable[[], None]]:
        """The writes that bring the folder up to date, in order."""
        files = list(self._reading.files.items())
        if self._stored == len(files):
            return
        if new := files[self._stored :]:
            archive = _archive(new)
            self.record.inputs.append(name := f"{INPUTS}/{hashlib.sha256(archive).hexdigest()[:32]}.zip")
            yield partial(_write_once, folder, name, archive)
        self._stored = len(files)
        yield partial(
            folder.write, self._name, json.dumps(self.record.model_dump(), indent=2).encode() + b"\n"
        )


def without_credentials(text: str) -> str:
    """An address may hold keys before an @, and in its options."""
    start, mark, rest = text.partition("://")
    if not mark:
        return text
    place, has_options, _ = rest.partition("?")
    if "@" in rest and "@" not in place and "/" not in place:  # the ? was inside a key
        place, has_options, _ = rest.rpartition("@")[2].partition("?")
    return f"{start}://{place.rpartition('@')[2]}{'?...' * bool(has_options)}"


def stored_runs(folder: Folder) -> list[RunRecord]:
    """The oldest first."""
    return [_record(folder, name) for name in folder.files(RUNS) if name.endswith(".json")]


def stored_files(folder: Folder, record: RunRecord) -> dict[str, bytes]:
    """By absolute path. The folder may be a stranger's, so no name may lead out of where it is put."""
    files = {}
    for name in record.inputs:
        try:
            if not re.fullmatch(rf"{INPUTS}/[0-9a-f]{{32}}\.zip", name):
                raise ValueError("that is not the name of an archive")
            if hashlib.sha256(data := folder.read(name)).hexdigest()[:32] not in name:
                raise ValueError("its contents have changed")
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                    raise ValueError("it is too large")
                for member in archive.namelist():
                    if ".." in (path := PurePosixPath(member)).parts or path.is_absolute():
                        raise ValueError(f"it holds the path {member!r}")
                    files[f"/{path}"] = archive.read(member)
        except (ValueError, FileNotFoundError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedFileError(folder.show(name), error, f"{_LOSS}, so run its config") from error
    return files


def copy_runs(source: Folder, target: Folder) -> None:
    for name in (*source.files(INPUTS), *source.files(RUNS)):
        if name.endswith((".zip", ".json")) and not target.exists(name):
            target.write(name, source.read(name))


def _record(folder: Folder, name: str) -> RunRecord:
    try:
        return RunRecord.model_validate(json.loads(folder.read(name)))
    except ValueError as error:
        reason = "it is not the record of a run" if isinstance(error, ValidationError) else error
        raise DamagedFileError(folder.show(name), reason, _LOSS) from error


def _archive(files: list[tuple[str, bytes]]) -> bytes:
    """The same files give the same bytes, so that a folder holds them once."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, packed in sorted(files):
            member = zipfile.ZipInfo(path.encode(errors="replace").decode().lstrip("/"))
            member.external_attr = 0o644 << 16
            archive.writestr(member, zlib.decompress(packed), zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _write_once(folder: Folder, name: str, data: bytes) -> None:
    if not folder.exists(name):
        folder.write(name, data)

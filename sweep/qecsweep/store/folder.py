"""Whole files under one root, on a disk or in object storage.

Invariant: a file is seen complete or not at all, and once written it survives a power cut.
"""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from qecsweep.inputs.files import in_folder, storable
from qecsweep.store.failures import ServerError, StoreError
from qecsweep.store.server_calls import Waiter
from qecsweep_kernels.errors import InputError

Location = str | os.PathLike[str]
T = TypeVar("T")

_GCS_RETRY_SECONDS = 20
_LARGE_FILE_BYTES = 2**24
# Some network file systems cannot sync a folder. 524 is the kernel's own ENOTSUPP.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, 524)


class Folder:
    """Names are relative to the root. Object storage makes each write atomic by itself."""

    def __init__(self, filesystem: pyarrow.fs.FileSystem, root: str, shown: str) -> None:
        self._filesystem = filesystem
        self.root = root.rstrip("/")
        self._shown = shown.rstrip("/")

    def __str__(self) -> str:
        return self._shown

    def show(self, name: str) -> str:
        return f"{self._shown}/{name}"

    def create(self) -> None:
        """Object storage has no folders to make."""

    def is_busy(self) -> bool:
        """Whether a call that raised may still take effect."""
        return False

    def info(self, name: str) -> pyarrow.fs.FileInfo:
        return self._ask(lambda: self._filesystem.get_file_info(self._path(name)))

    def exists(self, name: str) -> bool:
        return bool(self.info(name).type != pyarrow.fs.FileType.NotFound)

    def files(self, subfolder: str) -> dict[str, pyarrow.fs.FileInfo]:
        selector = pyarrow.fs.FileSelector(self._path(subfolder), allow_not_found=True)
        infos = self._ask(lambda: self._filesystem.get_file_info(selector))
        found = {f"{subfolder}/{info.base_name}": info for info in infos}
        return {name: found[name] for name in sorted(found) if found[name].is_file}

    def read(self, name: str) -> bytes:
        def whole() -> bytes:
            with self._filesystem.open_input_stream(self._path(name), compression=None) as stream:
                return bytes(stream.read())

        return self._ask(whole, _LARGE_FILE_BYTES)

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name):
            self._ask(lambda: self._put(name, data), len(data))

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except OSError as error:
            raise StoreError(
                f"Cannot write {self.show(name)}: {error.strerror or error}. What was stored before is "
                "intact. Free some space or restore access, then run the same command to resume."
            ) from error

    def unreachable(self, reason: str) -> ServerError:
        error = ServerError(
            f"Cannot use {self}: {reason}. What was stored before is intact. "
            "Check the address, the credentials and the network, then run the same command to resume."
        )
        error.reason = reason
        return error

    def taken_over(self) -> StoreError:
        return StoreError(
            f"The lease on {self} ran out or was deleted, and it may be in use by another qecsweep "
            "process. Run the command again to resume."
        )

    def write_table(self, name: str, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
        self.write(name, buffer.getvalue().to_pybytes())

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._ask(lambda: self._filesystem.delete_file(self._path(name)))

    def replace(self, source: str, target: str) -> None:
        self._ask(lambda: self._filesystem.move(self._path(source), self._path(target)))

    def _ask(self, function: Callable[[], T], num_bytes: int = 0) -> T:
        """Every call to the file system goes through here, with about as many bytes as it moves."""
        return function()

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def _put(self, name: str, data: bytes) -> None:
        with self._filesystem.open_output_stream(self._path(name), compression=None) as stream:
            stream.write(data)


class BucketFolder(Folder):
    def __init__(self, filesystem: pyarrow.fs.FileSystem, root: str, shown: str) -> None:
        super().__init__(filesystem, root, shown)
        self._waiter = Waiter()

    def is_busy(self) -> bool:
        return self._waiter.is_busy()

    def _ask(self, function: Callable[[], T], num_bytes: int = 0) -> T:
        try:
            return self._waiter(function, num_bytes)
        except FileNotFoundError:
            raise
        except OSError as error:
            raise self.unreachable(str(error).strip().rstrip(".")) from error


class DiskFolder(Folder):
    def __init__(self, path: Path, shown: str) -> None:
        super().__init__(pyarrow.fs.LocalFileSystem(), storable(str(in_folder(str(path), Path.cwd()))), shown)
        self.drafts: Path | None = None  # the writer's lease

    def create(self) -> None:
        try:
            Path(self.root).mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError) as error:
            raise InputError(f"{self} cannot be a results folder: a file is in its way.") from error

    def replace(self, source: str, target: str) -> None:
        folder = Path(self._path(target)).parent
        _sync(folder)  # deletions that came before must not be undone by a power cut
        super().replace(source, target)
        _sync(folder)

    def _put(self, name: str, data: bytes) -> None:
        path = Path(self._path(name))
        path.parent.mkdir(exist_ok=True)
        draft = (self.drafts or path.parent) / ".draft"
        try:
            draft.write_bytes(data)
            _sync(draft)
            draft.replace(path)
        except FileNotFoundError:
            raise self.taken_over() from None
        finally:
            draft.unlink(missing_ok=True)
        _sync(path.parent)


def open_folder(location: Location) -> Folder:
    text = os.fspath(location)
    scheme, is_address, _ = text.partition("://")
    if not is_address:
        return DiskFolder(Path(text), text)
    if scheme in ("gs", "gcs") and "retry_limit_seconds=" not in text:  # pyarrow's default is 15 minutes
        text += f"{'&' if '?' in text else '?'}retry_limit_seconds={_GCS_RETRY_SECONDS}"
    try:
        filesystem, root = Waiter()(lambda: pyarrow.fs.FileSystem.from_uri(text))
    except pa.ArrowInvalid as error:
        reason = str(error).replace(text, f"{scheme}://...")  # Arrow quotes the address with its keys
        raise InputError(
            f"{reason}. Give a folder, s3://bucket/folder or gs://bucket/folder. "
            "Write a key's / as %2F, and its other marks likewise."
        ) from None
    if isinstance(filesystem, pyarrow.fs.LocalFileSystem):
        return DiskFolder(Path(root), root)
    # The full address may hold credentials, which must stay out of messages.
    return BucketFolder(filesystem, root, f"{scheme}://{PurePosixPath(root)}")


def parse_parquet(data: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)

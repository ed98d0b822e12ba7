"""One writer to a folder. A writer that is killed does not keep the next one out.

File locks cannot ensure that: object storage has none, and a cluster's file system may refuse them, or keep
them to one node without a word. So each writer keeps renewing a lease, and yields to any live one. Each
takes its own before it looks, so of two that start together at least one sees the other.
"""

import errno
import os
import platform
import shutil
import threading
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path

from qecsweep.store.failures import StoreError
from qecsweep.store.folder import DiskFolder, Folder
from qecsweep_kernels.hardware.system import check_platform

LEASE_SECONDS = 20.0
_LEASES = ".leases"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def _in_use(folder: Folder) -> StoreError:
    return StoreError(
        f"{folder} is in use by another qecsweep process. Wait for it to end, or choose another --out "
        "and join the two later with `qecsweep merge`."
    )


class Lease(ABC):
    def __init__(self, folder: Folder, prefix: str = "") -> None:
        self._folder = folder
        self._name = f"{_LEASES}/{prefix}{uuid.uuid4().hex}"
        self._released = threading.Event()
        self._take()
        self._heartbeat = threading.Thread(target=self._keep_alive, daemon=True)
        self._heartbeat.start()
        try:
            self._outlast_others()
        except BaseException:
            self.release()
            raise

    def confirm(self) -> None:
        """Raise if another writer took over while this one was suspended or cut off."""
        self._renew()

    def let_expire(self) -> None:
        """Instead of `release`, if a write may yet land."""
        self._released.set()

    def release(self) -> None:
        self._released.set()
        self._heartbeat.join(LEASE_SECONDS / 10)
        if not self._heartbeat.is_alive():
            with suppress(OSError):  # it then expires
                self._revoke(self._name)

    @abstractmethod
    def _take(self) -> None: ...

    @abstractmethod
    def _renew(self) -> None: ...

    @abstractmethod
    def _revoke(self, name: str) -> None: ...

    @abstractmethod
    def _stamps(self) -> dict[str, int]:
        """When each lease was renewed, in nanoseconds by the server's clock."""

    def _is_dead(self, name: str) -> bool:
        """Whether that is known without waiting."""
        return False

    def _outlast_others(self) -> None:
        stamps = first_seen = self._stamps()
        since = time.monotonic()
        while others := stamps.keys() - {self._name}:
            if self._name not in stamps or any(first_seen.get(name) != stamps[name] for name in others):
                raise _in_use(self._folder)
            for name in others:
                age = max((stamps[self._name] - stamps[name]) / 1e9, time.monotonic() - since)
                if age > LEASE_SECONDS or self._is_dead(name):
                    self._revoke(name)
                    others = others - {name}
            time.sleep(LEASE_SECONDS / 40 if others else 0)
            stamps = self._stamps()

    def _keep_alive(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 10):
            with suppress(OSError):  # `confirm` reports it, if it lasts
                self._renew()


class BucketLease(Lease):
    """A file that its writer keeps rewriting."""

    def __init__(self, folder: Folder) -> None:
        self._lost = False
        super().__init__(folder)

    def confirm(self) -> None:
        if self._lost or time.time() - self._written_at > LEASE_SECONDS / 2:
            self._renew()

    def release(self) -> None:
        if self._folder.is_busy():
            self.let_expire()
        else:
            super().release()

    def _take(self) -> None:
        started = time.time()
        self._folder.write(self._name, b"held")
        self._written_at = started

    def _renew(self) -> None:
        expiry = self._written_at + LEASE_SECONDS
        if time.time() > expiry - LEASE_SECONDS / 2:
            self._folder.exists(self._name)  # the end of an outage is awaited here, and not in the look below
        looked = time.time()
        if self._lost or not self._folder.exists(self._name):
            self._lost = True
        else:
            try:
                self._take()
            finally:
                # Held up between the look and the write, it may have revived a lease that was taken over.
                if time.time() > max(expiry, looked + LEASE_SECONDS / 40):
                    self._lost = True
        if self._lost:
            raise self._folder.taken_over()

    def _revoke(self, name: str) -> None:
        self._folder.delete(name)

    def _stamps(self) -> dict[str, int]:
        return {name: info.mtime_ns for name, info in self._folder.files(_LEASES).items()}


class DiskLease(Lease):
    """A folder in which its writer drafts every file. Once it is revoked, no draft can be moved into place.

    Where `flock` works, it tells at once whether a writer under the same kernel is alive.
    """

    def __init__(self, folder: DiskFolder) -> None:
        self._root = Path(folder.root)
        with ExitStack() as stack:
            file = stack.enter_context((self._root / ".lock").open("ab"))
            self._lock_scope = _flock(file.fileno(), folder)
            self._unlock = file.close
            super().__init__(folder, self._lock_scope)
            stack.pop_all()
        folder.drafts = self._root / self._name

    def release(self) -> None:
        super().release()
        self._unlock()

    def _take(self) -> None:
        with self._folder.writing(_LEASES):
            (self._root / self._name).mkdir(parents=True)

    def _renew(self) -> None:
        try:
            os.utime(self._root / self._name)
        except FileNotFoundError:
            raise self._folder.taken_over() from None

    def _revoke(self, name: str) -> None:
        path = self._root / name
        try:
            shutil.rmtree(path) if path.is_dir() else path.unlink()  # a file came with a copy of a bucket
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):  # the next look will tell
                raise

    def _stamps(self) -> dict[str, int]:
        stamps = {}
        for path in (self._root / _LEASES).iterdir():
            with suppress(FileNotFoundError):
                os.close(os.open(path, os.O_RDONLY))  # or NFS answers from its cache
                stamps[f"{_LEASES}/{path.name}"] = path.stat().st_mtime_ns
        return stamps

    def _is_dead(self, name: str) -> bool:
        return bool(self._lock_scope) and name.startswith(f"{_LEASES}/{self._lock_scope}")


def _flock(descriptor: int, folder: Folder) -> str:
    """Names the kernel and the mount within which the lock is sure to hold. Empty if there are no locks."""
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _in_use(folder) from None
    except OSError:
        return ""
    kernel = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else platform.node()
    return f"{kernel}.{os.fstat(descriptor).st_dev}."


def lock(folder: Folder) -> Lease:
    check_platform()
    return DiskLease(folder) if isinstance(folder, DiskFolder) else BucketLease(folder)

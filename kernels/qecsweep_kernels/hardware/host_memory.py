"""The memory that this process may use: the host's, within the limit of a Slurm job or a container."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class HostMemory(NamedTuple):
    total: int
    free: int


class _Names(NamedTuple):
    folder: str
    limit: str
    usage: str
    file_cache: tuple[str, str]  # in memory.stat. The kernel drops it before it kills a process.


_VERSION_1 = _Names(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_VERSION_2 = _Names("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def host_memory() -> HostMemory:
    host = psutil.virtual_memory()
    totals, frees = zip((host.total, host.available), *_limits(), strict=True)
    return HostMemory(min(totals), min(frees))


def _limits() -> Iterator[HostMemory]:
    """Slurm limits a cgroup above the process's own, and a container sees its own as the root."""
    memberships = []
    with suppress(OSError):
        memberships = [line.split(":", 2) for line in _MEMBERSHIPS.read_text().splitlines()]
    for _, controllers, path in memberships:
        if controllers and "memory" not in controllers.split(","):
            continue
        names, own = _VERSION_1 if controllers else _VERSION_2, Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # it is absent, or its limit is "max"
                yield _limit(_CGROUPS / names.folder / group, names)


def _limit(group: Path, names: _Names) -> HostMemory:
    limit, used = (int((group / name).read_text()) for name in (names.limit, names.usage))
    with suppress(OSError):
        stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        used -= sum(int(stats.get(name, 0)) for name in names.file_cache)
    return HostMemory(limit, max(limit - used, 0))

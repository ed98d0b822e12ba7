"""Where a run's config comes from: a file, a dict, or the last run that a results folder holds."""

import json
import os
import tempfile
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qecsweep.config.examples import example_path
from qecsweep.config.sweep import ConfigSource, Sweep, read_sweep
from qecsweep.inputs.reading import Reading, Replay, original
from qecsweep.inputs.values import plain
from qecsweep_kernels.errors import InputError, located

if TYPE_CHECKING:
    from qecsweep.store.provenance import Provenance, RunRecord


@dataclass(frozen=True, slots=True)
class Origin:
    config: Path | Mapping[str, Any]
    overrides: Sequence[str]
    folder: Path  # to which the config's paths are relative
    reading: Reading
    last: "RunRecord | None" = None  # the run that is replayed

    def sweep(self) -> Sweep:
        return read_sweep(self.config, self.overrides, self.folder)

    def provenance(self, sweep: Sweep, command: Sequence[str]) -> "Provenance":
        from qecsweep.driver.versions import DECODER_LIBRARIES, versions
        from qecsweep.store.provenance import Provenance, RunRecord, without_credentials

        objects: list[Any] = []

        def described(value: Any) -> str:
            if isinstance(value, os.PathLike):
                return os.fsdecode(value)
            objects.append(value)
            return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"

        config = self.config
        document = (
            None if isinstance(config, Path) else json.loads(json.dumps(plain(config), default=described))
        )
        lacks = "the Python objects in its config" if objects else None
        found = versions(dict(self.reading.files), (str(getattr(o, "__module__", "")) for o in objects))
        before = self.last.versions if self.last else {}
        if changed := [n for n in DECODER_LIBRARIES if n in before and before[n] != found.get(n, before[n])]:
            listed = "; ".join(f"{name} {before[name]}, not {found[name]}" for name in changed)
            warnings.warn(
                f"The folder's last run had {listed}. "
                "New shots join the stored ones. If your decoder uses that library, install that version.",
                stacklevel=1,
            )
        record = RunRecord(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=[*map(without_credentials, command)],
            versions=found,
            config_file=str(original(config)) if isinstance(config, Path) else None,
            config=document,
            overrides=[*map(without_credentials, self.overrides)],
            folder=str(original(self.folder)),
            home=self.last.home if self.last else os.path.expanduser("~"),  # noqa: PTH111 - Path's may raise
            lacks="the files of its recorded shots" if sweep.recipe.config.recorded else lacks,
        )
        return Provenance(record, self.reading)


def is_results_folder(config: ConfigSource) -> bool:
    if config is None or isinstance(config, Mapping):
        return False
    return "://" in os.fspath(config) or os.path.isdir(config)  # noqa: PTH112 - Path's raises for long names


@contextmanager
def opened(config: ConfigSource, overrides: Sequence[str], trusts_code: bool) -> Iterator[Origin]:
    """Within it, the files that are read are kept."""
    if not is_results_folder(config):
        given = (
            config
            if isinstance(config, Mapping)
            else example_path("demo")
            if config is None
            else Path(config)
        )
        folder = given.absolute().parent if isinstance(given, Path) else Path.cwd()
        with (reading := Reading()).active():
            yield Origin(given, overrides, folder, reading)
        return
    assert isinstance(config, str | os.PathLike)
    with tempfile.TemporaryDirectory(prefix="qecsweep-inputs-") as temporary:
        origin = _restored(config, overrides, Path(temporary).resolve(), trusts_code)
        try:
            with origin.reading.active():
                yield origin
        except InputError as error:  # the user knows the files by their own paths
            raise InputError(str(error).replace(str(Path(temporary).resolve()), "")) from None


def _restored(
    location: str | os.PathLike[str], overrides: Sequence[str], root: Path, trusts_code: bool
) -> Origin:
    from qecsweep.store.folder import open_folder
    from qecsweep.store.manifest import read_manifest
    from qecsweep.store.provenance import stored_files, stored_runs

    read_manifest(folder := open_folder(location))
    with located(folder):
        if not (runs := stored_runs(folder)):
            raise InputError(
                "It holds no config, as its counts are imported or from an earlier version. "
                "Run the config, with this folder as --out."
            )
        if (last := runs[-1]).lacks:
            raise InputError(f"It cannot hold {last.lacks}. Run that config, with this folder as --out.")

    def inside(path: str) -> Path:
        return root / os.path.normpath(f"/{path}").lstrip("/")

    files = stored_files(folder, last)
    inside(last.folder).mkdir(parents=True, exist_ok=True)
    for path, contents in files.items():
        inside(path).parent.mkdir(parents=True, exist_ok=True)
        inside(path).write_bytes(contents)
    config = inside(last.config_file) if last.config_file else last.config or {}
    reading = Reading(Replay(root, frozenset(files), last.home, trusts_code))
    for path in files:  # a run that ends early must not leave a record with fewer
        reading.files[path] = zlib.compress(files[path], level=1)
    return Origin(config, [*last.overrides, *overrides], inside(last.folder), reading, last)

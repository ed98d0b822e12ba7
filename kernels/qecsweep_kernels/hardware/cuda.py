"""Building CUDA sources with NVRTC. CuPy keeps the results on disk, keyed by the text it is given."""

import re
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

Defines = Mapping[str, int | str]

OPTIONS = ("--std=c++17",)
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_BUILDERS = ThreadPoolExecutor(8)
_BUILDS: dict[tuple[Path, tuple[tuple[str, int | str], ...]], Future[None]] = {}


def cuda_source(path: Path, defines: Defines) -> str:
    """One text with the defines and each quoted include in it, so a changed header is a new cache key."""
    included: set[Path] = set()

    def expand(file: Path) -> str:
        if file in included:
            return ""
        included.add(file)
        text = file.read_text(encoding="utf-8").replace("#pragma once", "")
        return _INCLUDE.sub(lambda match: expand((file.parent / match[1]).resolve()), text)

    return "".join(f"#define {name} {value}\n" for name, value in sorted(defines.items())) + expand(path)


def load_module(path: Path, defines: Defines) -> Any:
    """A cupy.RawModule."""
    key = path, tuple(sorted(defines.items()))
    if (build := _BUILDS.get(key)) and not build.done():
        wait([build])
    return _load(*key)


def build_ahead(path: Path, defines: Defines) -> None:
    """On a thread, beside other builds. If it fails, it does so again when the module is used."""
    import cupy

    def build(device: Any) -> None:
        device.use()
        _load(*key).compile()

    if (key := (path, tuple(sorted(defines.items())))) not in _BUILDS:
        _BUILDS[key] = _BUILDERS.submit(build, cupy.cuda.Device())


@cache
def _load(path: Path, defines: tuple[tuple[str, int | str], ...]) -> Any:
    import cupy

    return cupy.RawModule(code=cuda_source(path, dict(defines)), options=OPTIONS)

"""Calls whose kernels run at once on a GPU."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")


def side_by_side(calls: Sequence[Callable[[], Result]], xp: Any) -> list[Result]:
    """Each sees all earlier work, and all later work sees theirs. They must not write to the same array."""
    if xp is np:
        return [call() for call in calls]
    current = xp.cuda.get_current_stream()
    ready, results = current.record(), []
    streams = [_stream(xp, xp.cuda.Device().id, index) for index in range(len(calls))]
    for call, stream in zip(calls, streams, strict=True):
        stream.wait_event(ready)
        with stream:
            results.append(call())
    for stream in streams:
        current.wait_event(stream.record())
    return results


@cache
def _stream(xp: Any, device: int, index: int) -> Any:
    """CuPy pools memory by stream, so they are used again."""
    return xp.cuda.Stream(non_blocking=True)

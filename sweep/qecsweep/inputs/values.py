"""Single values as people write them. Each function gives the plain value or says what it must be."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

import numpy as np

from qecsweep_kernels.circuit.limits import MAX_UNROLLED_SIZE
from qecsweep_kernels.circuit.task import Reference
from qecsweep_kernels.errors import InputError, located

Value = bool | int | float | str
Parameters = Mapping[str, Value]

MAX_COUNT = 2**63 - 1
MAX_POINTS = 100_000
MAX_LISTED = MAX_UNROLLED_SIZE  # no circuit has more detectors


def plain(value: Any, most: int = MAX_LISTED) -> Any:
    """A value made in Python, in the types that TOML would give. No list may hold more than `most`."""
    if isinstance(value, Mapping):
        return {str(key): _plain_entry(str(key), item, most) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        _check_length(array.size, most)
        # Through its digits, so that a single-precision 0.001 is 0.001.
        items = (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()
        return plain(items, most) if array.dtype.kind == "O" else items
    if isinstance(value, range):
        _check_length(len(value[: most + 1]), most)
        return list(value)
    if isinstance(value, list | tuple | Iterator):
        items = list(islice(value, most + 1))
        _check_length(len(items), most)
        return [plain(item, most) for item in items]
    return value


def _plain_entry(key: str, value: Any, most: int) -> Any:
    with located(key):
        return plain(value, MAX_POINTS if key == "grid" else most)


def _check_length(length: int, most: int) -> None:
    if length > most:
        raise InputError(f"There are more values than the limit of {most:,}. Give fewer.")


def check_points(sizes: Mapping[str, int]) -> None:
    if math.prod(sizes.values()) > MAX_POINTS:
        factors = " x ".join(f"{size:,} {name}" for name, size in sizes.items() if size > 1)
        raise InputError(
            f"{factors} is more than the limit of {MAX_POINTS:,} points. Split it over several configs."
        )


def listed(value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not values:
        raise InputError("The list is empty. Give at least one value.")
    return values


def whole_number(value: Any, least: int = 0, most: int = MAX_COUNT) -> int:
    """Takes 1e6, "1e6" and "1_000_000" too."""
    try:
        number = Decimal(str(value))
        if least <= number <= most and number == number.to_integral_value():
            return int(number)
    except (InvalidOperation, ValueError):
        pass
    raise InputError(f"{_shown(value)} is not a whole number from {least} to {most}.")


def number(value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise InputError(f"{_shown(value)} is not a finite number.")
    if isinstance(value, int) and abs(value) > MAX_COUNT:
        raise InputError(f"A whole number may be at most {MAX_COUNT}.")
    return value


def positive_number(value: Any) -> float:
    if number(value) <= 0:
        raise InputError(f"{value!r} is not above 0.")
    return float(value)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{_shown(value)} is not text. Put it in quotes.")
    if re.search("[\0\ufffd\ud800-\udfff]", value):
        raise InputError(f"{value!r} is not UTF-8. Save the file as UTF-8.")
    return value


def parameter_value(value: Any) -> Value:
    if isinstance(value, bool):
        return value
    return text(value) if isinstance(value, str) else number(value)


def reference(value: Any) -> Reference:
    if value in ("noiseless", "raw"):
        return "raw" if value == "raw" else "noiseless"
    if isinstance(value, str | list) and all(bit in (0, 1, "0", "1") for bit in value):
        return tuple(int(bit) for bit in value)
    raise InputError('Write "noiseless", "raw", or a list of bits: detectors, then observables.')


def _shown(value: Any) -> str:
    return repr(value) if isinstance(value, str | float | bool) or _is_small(value) else "The value"


def _is_small(value: Any) -> bool:
    return isinstance(value, int) and abs(value) < 10**30

"""Parts of messages about bad input."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from qecsweep_kernels.errors import InputError


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place before the message of any InputError, which keeps its type and its line."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of the known words, or else all of them."""
    by_lower_case = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"Choose from: {', '.join(by_lower_case.values())}." if by_lower_case else "There are none."

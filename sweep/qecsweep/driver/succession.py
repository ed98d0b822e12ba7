"""Telling a user why a point starts from no shots, though the folder has a row of its name."""

import warnings
from collections.abc import Iterable

from qecsweep.store.catalog import Listing
from qecsweep.store.display import printable


class Succession:
    def __init__(self, stored: Iterable[Listing]) -> None:
        self._stored = {_name(listing): listing for listing in stored}
        self._told: set[str] = set()

    def tell_of(self, new: Listing) -> None:
        """Each reason is given once, at its first point."""
        old = self._stored.get(_name(new)) if self._stored else None
        if old and (reason := _reason(old, new)) not in self._told:
            self._told.add(reason)
            warnings.warn(
                printable(
                    f"{new.label} starts a new row, as {reason}. The stored shots keep their own row, with "
                    "in_config false. So it is for every such point."
                ),
                stacklevel=1,
            )


def _name(listing: Listing) -> tuple[str, str]:
    return str(listing.label), listing.method


def _reason(old: Listing, new: Listing) -> str:
    for what, then, now in (
        (new.label.decoder, old.decoder_revision, new.decoder_revision),
        (f"the method {new.method}", old.method_revision, new.method_revision),
    ):
        if then != now:
            stored = "one that had no number" if then is None else f"revision {then}"
            return f"{what} is at revision {now}, and may count other errors than {stored} (see CHANGELOG.md)"
    return "its circuit, noise or settings are not those of the stored point"

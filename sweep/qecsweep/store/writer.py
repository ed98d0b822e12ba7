"""A results folder, opened for writing.

Files are written in the order definitions, catalog, ledger, summary, so that whenever the process is
killed, each speaks only of what the ones before it hold.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import pandas as pd
import pyarrow as pa

from qecsweep.store import catalog, manifest, summary
from qecsweep.store.catalog import Catalog, Listing, catalog_table, read_catalog
from qecsweep.store.definitions import definition_parts
from qecsweep.store.failures import StoreError
from qecsweep.store.folder import Folder, Location, open_folder
from qecsweep.store.ledger import Ledger
from qecsweep.store.lock import Lease, lock
from qecsweep.store.outbox import Outbox
from qecsweep.store.parts import Row
from qecsweep.store.provenance import Provenance
from qecsweep_kernels.errors import InputError

_UNWRITTEN_CHARACTERS = 2**25


class Writer:
    def __init__(self, folder: Folder, held: Lease) -> None:
        self.folder = folder
        self._lock, self.outbox = held, Outbox(folder, held)
        self.provenance: Provenance | None = None  # of a run
        self._manifest = manifest.read_manifest(folder)
        self.catalog = read_catalog(folder)
        self._catalog_table: pa.Table | None = None  # as last written, unless one of its rows has changed
        self._unwritten_listings: Catalog = {}
        self.ledger = Ledger(folder)
        self._definitions = definition_parts(folder)
        self._new_definitions: list[Row] = []
        self._unwritten_characters = 0
        self.ledger.parts.finish_compaction()
        self._definitions.finish_compaction()
        if not self.ledger.parts.names():
            self.ledger.parts.appending([])()  # gives pandas the columns

    def begin_run(self, seed: int | None) -> int:
        """Returns the given seed, else the folder's, else a new one. No point is in the config yet."""
        if seed is None:
            seed = secrets.randbits(63) if self._manifest.seed is None else int(self._manifest.seed)
        manifest.write_manifest(self.folder, manifest.Manifest(seed=str(seed)))
        self.catalog = {key: replace(listing, in_config=False) for key, listing in self.catalog.items()}
        self._catalog_table = None
        return seed

    def list_point(self, point_id: str, listing: Listing) -> None:
        if self.catalog.pop(point_id, None):  # keeps the rows in the order of the latest config
            self._catalog_table = None
        self.catalog[point_id] = self._unwritten_listings[point_id] = listing

    def define_point(self, definition: Row) -> None:
        self._new_definitions.append(definition)
        self._unwritten_characters += len(definition["circuit_text"])
        if self._unwritten_characters > _UNWRITTEN_CHARACTERS:
            self.flush_soon()

    def flush(self) -> None:
        self._put_news()
        self.outbox.send()

    def publish(self) -> pd.DataFrame:
        """Flush, then write and return the summary."""
        self.flush()
        table = self._put_summary()
        self.outbox.send()
        return summary.to_frame(table)

    def flush_soon(self, with_summary: bool = False) -> None:
        """Waits for no server. While earlier files are on their way, it does nothing."""
        if not self.outbox.is_sending:
            self._put_news()
            if with_summary:
                self._put_summary()
            self.outbox.send_on_a_thread()

    def compact(self) -> None:
        """Not after an outage: a server may still store a part that it was sent, and repeat its rows."""
        if not self.outbox.has_retried:
            self._lock.confirm()
            self.ledger.parts.compact()
            self._definitions.compact()

    def _put_news(self) -> None:
        for write in self.provenance.news(self.folder) if self.provenance else ():
            self.outbox.put(write)
        if self._new_definitions:
            rows, self._new_definitions, self._unwritten_characters = self._new_definitions, [], 0
            self.outbox.put(self._definitions.appending(rows))
        if self._unwritten_listings:
            self._catalog_table = (
                catalog_table(self.catalog)
                if self._catalog_table is None
                else pa.concat_tables([self._catalog_table, catalog_table(self._unwritten_listings)])
            )
            self._unwritten_listings = {}
            self.outbox.put(partial(self.folder.write_table, catalog.NAME, self._catalog_table))
        if rows := self.ledger.take_unwritten():
            self.outbox.put(self.ledger.parts.appending(rows))

    def _put_summary(self) -> pa.Table:
        table = summary.summary_of(self.catalog, self.ledger)
        self.outbox.put(partial(self.folder.write_table, summary.NAME, table))
        return table


@contextmanager
def open_writer(location: Location) -> Iterator[Writer]:
    """Locks the folder, and makes it if it is new. If the block raises, what it had added is still stored."""
    folder = open_folder(location)
    folder.create()
    held, writer = lock(folder), None
    try:
        if not folder.exists(manifest.NAME):
            _initialize(folder)
        writer = Writer(folder, held)
        try:
            yield writer
        except StoreError:
            raise
        except BaseException:
            writer.outbox.hurry.set()
            with suppress(OSError):
                writer.flush()
            raise
    finally:
        if writer:
            writer.outbox.hurry.set()
        if writer and writer.outbox.is_sending:
            held.let_expire()
        else:
            held.release()


def _initialize(folder: Folder) -> None:
    for name in ("shards", summary.NAME, "points.parquet", "plot.png"):
        if folder.exists(name):
            raise InputError(
                f"{folder} holds {name} but no {manifest.NAME}, so it is not a results folder. "
                "Choose another --out."
            )
    manifest.write_manifest(folder, manifest.Manifest())

"""What each point is called and when it is complete. A run may change both; neither decides a count."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import Any

import pyarrow as pa

from qecsweep.inputs.values import Parameters
from qecsweep.methods.direct import DIRECT
from qecsweep.methods.interface import Method
from qecsweep.methods.registry import METHODS
from qecsweep.points.point import Label
from qecsweep.scheduling.part import WHOLE, SweepPart
from qecsweep.scheduling.stop import StopRule
from qecsweep.store.failures import DamagedFileError
from qecsweep.store.folder import Folder, parse_parquet
from qecsweep.store.parts import Row
from qecsweep_kernels.build import __version__
from qecsweep_kernels.errors import InputError

NAME = "points.parquet"
_TEXT_COLUMNS = ("point_id", "circuit", "decoder", "noise_model", "method", "parameters", "stop")
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXT_COLUMNS),
        ("in_config", pa.bool_()),
        ("scored_observables", pa.int64()),
        ("part", pa.string()),
        ("decoder_revision", pa.int64()),
        ("method_revision", pa.int64()),
        ("code", pa.string()),
    ]
)


@dataclass(frozen=True, slots=True)
class Listing:
    label: Label
    stop: StopRule | None  # None for imported counts
    in_config: bool = True
    method: str = DIRECT.name
    scored_observables: int | None = None  # how many; unknown for imported counts
    part: SweepPart = WHOLE  # of the stop rule, that this folder is to meet
    decoder_revision: int | None = None  # None without a decoder, and where it was not recorded
    method_revision: int = 1
    twins: tuple[Label, ...] = ()  # other combinations of the grid that give this very point
    code: Parameters = field(default_factory=dict)  # n, k, d and rounds, from a generator

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.label, *self.twins


Catalog = dict[str, Listing]  # by point_id


def stored_method(name: str) -> Method[Any]:
    if name not in METHODS:
        raise InputError(
            f"These results hold points of the method {name!r}, which qecsweep {__version__} does not know. "
            "Upgrade qecsweep."
        )
    return METHODS[name]


def read_catalog(folder: Folder) -> Catalog:
    if not folder.exists(NAME):
        return {}
    data = folder.read(NAME)
    try:
        # A column that was added since the file was written is null.
        rows = [dict.fromkeys(SCHEMA.names) | row for row in parse_parquet(data).read().to_pylist()]
        catalog: Catalog = {}
        for row in rows:
            listing, first = _listing(row), catalog.get(row["point_id"])
            catalog[row["point_id"]] = (
                replace(first, twins=(*first.twins, listing.label)) if first else listing
            )
        return catalog
    except (pa.ArrowException, OSError, KeyError, ValueError, TypeError) as error:
        loss = "no counts are lost, and the next run names its points again"
        raise DamagedFileError(folder.show(NAME), error, loss) from error


def catalog_table(catalog: Catalog) -> pa.Table:
    rows = [_row(key, listing, label) for key, listing in catalog.items() for label in listing.labels]
    return pa.Table.from_pylist(rows, SCHEMA)


def _row(point_id: str, listing: Listing, label: Label) -> Row:
    return {
        "point_id": point_id,
        "circuit": label.circuit,
        "decoder": label.decoder,
        "noise_model": label.noise_model,
        "method": listing.method,
        "parameters": json.dumps(dict(label.parameters)),
        "stop": None if listing.stop is None else _stop_text(listing.stop),
        "in_config": listing.in_config,
        "scored_observables": listing.scored_observables,
        "part": None if listing.part == WHOLE else str(listing.part),
        "decoder_revision": listing.decoder_revision,
        "method_revision": listing.method_revision,
        "code": json.dumps(dict(listing.code)),
    }


@lru_cache(maxsize=16)
def _stop_text(stop: StopRule) -> str:
    return json.dumps(asdict(stop))


def _listing(row: Row) -> Listing:
    label = Label(row["circuit"], json.loads(row["parameters"]), row["decoder"], row["noise_model"])
    stop = None if row["stop"] is None else StopRule(**json.loads(row["stop"]))
    part = WHOLE if row["part"] is None else SweepPart.parse(row["part"])
    revisions = row["decoder_revision"], row["method_revision"] or 1
    listing = Listing(
        label, stop, row["in_config"], row["method"], row["scored_observables"], part, *revisions
    )
    return replace(listing, code=json.loads(row["code"] or "{}"))

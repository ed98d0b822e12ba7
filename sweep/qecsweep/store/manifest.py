"""The file that marks a results folder, and says which format it has."""

import json
from dataclasses import asdict, dataclass

from qecsweep.store.folder import Folder
from qecsweep_kernels.build import __version__
from qecsweep_kernels.errors import InputError

FORMAT = 1
NAME = "manifest.json"


@dataclass(frozen=True, slots=True)
class Manifest:
    format: int = FORMAT
    version: str = __version__  # of the package that last wrote it
    seed: str | None = None  # of the last run


def read_manifest(folder: Folder) -> Manifest:
    if not folder.exists(NAME):
        raise InputError(f"{folder} is not a results folder: it has no {NAME}. Give the --out of a run.")
    try:
        fields = json.loads(folder.read(NAME))
        if fields["format"] <= FORMAT:
            seed = fields.get("seed")
            return Manifest(seed=None if seed is None else str(int(seed)))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f'{folder.show(NAME)} is damaged: {error!r}. To go on, write {{"format": {FORMAT}}} into it; '
            "no counts are lost."
        ) from error
    raise InputError(
        f"{folder} has results format {fields['format']}, but qecsweep {__version__} reads up to {FORMAT}. "
        "Upgrade qecsweep."
    )


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    folder.write(NAME, json.dumps(asdict(manifest), indent=2).encode() + b"\n")

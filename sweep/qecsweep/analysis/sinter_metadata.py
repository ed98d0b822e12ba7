"""sinter's json_metadata as a point's parameters. Every value is kept, under a name that is free."""

import json
from collections.abc import Iterator
from typing import Any

from qecsweep.columns import RESULT_COLUMNS
from qecsweep.inputs import values
from qecsweep.inputs.values import Value
from qecsweep.points.point import Label
from qecsweep_kernels.errors import InputError

RENAMED_PREFIX = "file_"
# What a folder knows of a point beside its label and counts, and what each is where nothing says.
FACTS = {"scored_observables": None, "decoder_revision": None, "method_revision": 1}
MAX_DEPTH = 8
MAX_LIST = 8  # a longer list is data rather than parameters, and stays one column


def facts_of(metadata: Any) -> tuple[dict[str, int], Any]:
    """Those of `FACTS` that it gives, and the rest of it."""
    if not isinstance(metadata, dict):
        return {}, metadata
    facts = {name: n for name in FACTS if type(n := metadata.get(name)) is int and 0 <= n <= values.MAX_COUNT}
    return facts, {name: value for name, value in metadata.items() if name not in facts}


def label_of(metadata: Any, decoder: str) -> Label:
    named = metadata if isinstance(metadata, dict) else {"metadata": metadata}
    leaves = [leaf for key, value in named.items() for leaf in _leaves((key,), value)]
    plain = {path[0] for path, _ in leaves if len(path) == 1}
    names = {"circuit": "", "noise_model": ""}
    parameters: dict[str, Value] = {}
    for path, value in leaves:
        name = values.text("_".join(path))
        if len(path) == 1 and name in names:
            names[name] = values.text(str(value))
            continue
        if len(path) > 1 or name in RESULT_COLUMNS:
            name = RENAMED_PREFIX + name if name in RESULT_COLUMNS else name
            while name in plain or name in parameters:
                name += "_"
        parameters[name] = _value(value)
    return Label(names["circuit"], parameters, decoder, names["noise_model"])


def _leaves(path: tuple[str, ...], value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    inner = dict(enumerate(value)) if isinstance(value, list) and len(value) <= MAX_LIST else value
    if isinstance(inner, dict) and inner and len(path) < MAX_DEPTH:
        for key, item in inner.items():
            yield from _leaves((*path, str(key)), item)
    elif value is not None:
        yield path, value


def _value(value: Any) -> Value:
    """What fits no column's type is kept as JSON text."""
    try:
        return values.parameter_value(value)
    except InputError:
        if isinstance(value, str):
            raise
        return json.dumps(value, sort_keys=True, separators=(",", ":"))

"""The circuit and settings of each point, kept as text so that a result can be reproduced."""

import json
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from qecsweep.points.point import Point
from qecsweep.store.folder import Folder
from qecsweep.store.parts import Parts, Row
from qecsweep_kernels.build import build_id
from qecsweep_kernels.circuit.model import rewritten, written
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.decoders.spec import options_in
from qecsweep_kernels.estimators.scoring.sources import RecordedSource

SCHEMA = pa.schema(
    [
        *(
            (name, pa.string())
            for name in ("point_id", "circuit_text", "decoder_model", "settings", "version")
        ),
        ("source_lines", pa.list_(pa.int32())),  # of each instruction of the text, in the user's circuit
    ]
)


def definition_parts(folder: Folder) -> Parts:
    return Parts(folder, "definitions", SCHEMA, "no counts are lost, only the record of some circuits")


def stored_definitions(folder: Folder, point_ids: Container[str]) -> Iterator[Row]:
    return (row for row in definition_parts(folder).all_rows() if row["point_id"] in point_ids)


def definition(point: Point) -> Row:
    task, decoder = point.task, point.decoder
    model = decoder.model
    settings = {
        "postselect": task.postselect,
        "observables": task.observables,
        "reference": task.reference,
        "precision": task.precision,
        **decoder.identity(),
        **_recorded(point),
        **({"soft_readout": True} if point.source.soft_readout else {}),
        **({"options": options_in(decoder.stage, with_defaults=True)} if decoder.stage else {}),
    }
    return {
        "point_id": point.point_id,
        "circuit_text": format_circuit(task.circuit),
        "decoder_model": format_circuit(model) if isinstance(model, tuple) else model,
        "settings": json.dumps(settings),
        "version": build_id(),
        "source_lines": [instruction.line for instruction in written(task.circuit)],
    }


def _recorded(point: Point) -> dict[str, Any]:
    """What a plot needs of the files, which a results folder outlives."""
    if not isinstance(point.source, RecordedSource) or not (census := point.source.census):
        return {}
    facts = {"digest": census.digest, "shots": census.shots, "detections": census.detections}
    return {"recording": facts | {"learned": point.source.learns}}


def stored_task(row: Row) -> Task:
    settings, lines = json.loads(row["settings"]), iter(row["source_lines"])
    circuit = rewritten(parse_circuit(row["circuit_text"]), lambda found: [replace(found, line=next(lines))])
    chosen = {name: settings[name] for name in ("postselect", "observables", "reference", "precision")}
    frozen: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in chosen.items()}
    return Task(circuit, **frozen)

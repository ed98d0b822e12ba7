"""The circuit and settings of each point, kept as text so that a result can be reproduced."""

import json

import pyarrow as pa

from qecsweep.config.point import Point
from qecsweep.store.folder import Folder
from qecsweep.store.parts import Parts, Row
from qecsweep_actors import __version__
from qecsweep_kernels.circuit.text import format_circuit

SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("point_id", "circuit_text", "decoder_model", "settings", "version")]
)


def definition_parts(folder: Folder) -> Parts:
    return Parts(folder, "definitions", SCHEMA, "no counts are lost, only the record of some circuits")


def definition(point: Point) -> Row:
    task, decoder = point.task, point.decoder
    model = decoder.model
    settings = {
        "postselect": task.postselect,
        "observables": task.observables,
        "reference": task.reference,
        "precision": task.precision,
        **decoder.identity(),
    }
    return {
        "point_id": point.point_id,
        "circuit_text": format_circuit(task.circuit),
        "decoder_model": format_circuit(model) if isinstance(model, tuple) else model,
        "settings": json.dumps(settings),
        "version": __version__,
    }

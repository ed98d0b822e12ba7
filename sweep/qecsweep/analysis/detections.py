"""How often each detector fires: as counted in a recording, or as a simulated point's model has it."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qecsweep.analysis.families import described, parameters, without_parameters
from qecsweep.analysis.selection import Results, records
from qecsweep.statistics.intervals import Floats
from qecsweep.store.definitions import stored_definitions
from qecsweep.store.folder import open_folder
from qecsweep.store.parts import Row
from qecsweep_kernels.circuit.contents import detector_coordinates
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.edges import odd_chances
from qecsweep_kernels.decoders.models.model import error_model
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.learning.structure import place_and_time

MAX_EXPERIMENTS = 4


@dataclass(frozen=True, slots=True)
class Detections:
    """By detector."""

    name: str
    is_recorded: bool
    fractions: Floats
    times: Floats  # a detector's number, if any has no coordinates
    places: list[tuple[float, ...]]
    has_times: bool


def detections_of(results: Results, table: pd.DataFrame, rounds: str | None) -> list[Detections]:
    """Of each experiment's longest run. Decoders have no part in them."""
    if isinstance(results, pd.DataFrame):
        raise InputError("Detection fractions are kept with the circuits. Give the results folder.")
    table = table.assign(circuit=[*map(without_parameters, table["circuit"])])
    names = [name for name in ("circuit", *parameters(table)) if table[name].nunique(dropna=False) > 1]
    if rounds in names:
        table = table.sort_values(rounds, kind="stable")
    table = table.drop_duplicates([name for name in names if name != rounds] or ["method"], keep="last")
    experiments = table.drop_duplicates([name for name in names if name != "source"] or ["method"])
    if (count := len(experiments)) > MAX_EXPERIMENTS:
        raise InputError(f"There are {count} experiments. Choose 1 to {MAX_EXPERIMENTS} with --where.")
    stored = {
        row["point_id"]: row for row in stored_definitions(open_folder(results), set(table["point_id"]))
    }
    if not stored:
        raise InputError(f"{results} has no circuit for these points, as is so for imported counts.")
    return [
        _detections(described({name: row[name] for name in names}), stored[row["point_id"]])
        for row in records(table.sort_index())
        if row["point_id"] in stored
    ]


def _detections(name: str, definition: Row) -> Detections:
    circuit = parse_circuit(definition["circuit_text"])
    if not (coordinates := detector_coordinates(circuit)):
        raise InputError(f"{name or 'The circuit'} has no detectors.")
    if recording := json.loads(definition["settings"]).get("recording"):
        fractions = np.array(recording["detections"]) / recording["shots"]
    else:
        with located(name):
            errors = error_model(circuit, "whole", False).merged_errors
        chances = errors.probabilities.repeat(errors.degrees)
        fractions = odd_chances(errors.detectors.indices, chances, len(coordinates))[: len(coordinates)]
    places, times = zip(*map(place_and_time, coordinates), strict=True)
    has_times = all(coordinates)
    steps = np.array(times if has_times else range(len(times)), float)
    return Detections(name, bool(recording), fractions, steps, list(places), has_times)

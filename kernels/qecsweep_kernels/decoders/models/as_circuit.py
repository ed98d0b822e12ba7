"""A detector error model as a circuit, so that the one compiled sampler draws it, on either device.

The circuit has no qubits. Each error is a noisy record, and an output reads those of the errors that flip it.
Point ids hash this circuit, so its form must never change.
"""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np
import stim
from scipy.sparse import csc_array

from qecsweep_kernels.circuit.limits import MAX_OBSERVABLES, MAX_UNROLLED_SIZE
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record
from qecsweep_kernels.decoders.models.table import error_table
from qecsweep_kernels.decoders.models.text import parse_model, with_probabilities
from qecsweep_kernels.errors import InputError


@lru_cache(maxsize=2)
def model_circuit(text: str) -> Circuit:
    model = parse_model(text)
    _check_size(model.num_errors + model.num_detectors, model.num_observables)
    table = error_table(model)
    _check_size(model.num_errors + model.num_detectors + len(table.detectors) + len(table.observables))
    detectors, observables = table.check_matrices(model.num_detectors, model.num_observables)
    # Errors of one probability and tag share an instruction, which is far quicker to compile.
    errors = [*zip(table.probabilities.tolist(), _tags(model), strict=True)]
    order = np.array(sorted(range(len(errors)), key=errors.__getitem__), np.intp)
    records = [Record(lookback) for lookback in range(len(order), 0, -1)]

    def reads(flips: csc_array) -> list[tuple[Record, ...]]:
        rows = flips[:, order].tocsr().sorted_indices()
        errors = np.split(rows.indices, rows.indptr[1:])[:-1]
        return [tuple(records[error] for error in row.tolist()) for row in errors]

    coordinates = model.get_detector_coordinates()
    lines = [
        *(Instruction("MPAD", (p,), (0,) * n, tag=tag) for (p, tag), n in sorted(Counter(errors).items())),
        *(Instruction("DETECTOR", tuple(coordinates[i]), read) for i, read in enumerate(reads(detectors))),
        *(Instruction("OBSERVABLE_INCLUDE", (float(i),), read) for i, read in enumerate(reads(observables))),
    ]
    return tuple(replace(instruction, line=line) for line, instruction in enumerate(lines, 1))


def scale_model(text: str, factor: float) -> str:
    """Multiply every probability by `factor`, to the digits that `scale_noise` gives a circuit."""
    if factor == 1:
        return text

    def scaled(written: float) -> float:
        if (chance := float(f"{written * factor:.15g}")) > 1:
            raise InputError(f"Scaled by {factor:g}, an error has probability {chance:g}. Use a smaller p.")
        return chance

    return with_probabilities(parse_model(text), scaled)


def _tags(model: stim.DetectorErrorModel) -> list[str]:
    """Of each error, with loops written out. Escapes stay as they are in the text, as in a circuit's tags."""
    if "error[" not in str(model):
        return [""] * int(model.num_errors)
    return re.findall(r"(?m)^error(?:\[(.*?)\])?\(", str(model.flattened()))


def _check_size(size: int, observables: int = 0) -> None:
    if size > MAX_UNROLLED_SIZE or observables > MAX_OBSERVABLES:
        raise InputError(
            f"The model is too large to sample. The limits are {MAX_UNROLLED_SIZE:,} errors, detectors and "
            f"targets with loops written out, and {MAX_OBSERVABLES:,} observables. Use fewer rounds."
        )

"""Why a circuit has no model that a decoder can use, with the output or the error at fault and its line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from qecsweep_kernels.circuit.contents import output_line, output_name
from qecsweep_kernels.circuit.model import Circuit, rewritten
from qecsweep_kernels.decoders.models.table import ErrorTable
from qecsweep_kernels.decoders.models.twirl import clifford_proxy
from qecsweep_kernels.errors import CircuitError, InputError

_RANDOM_OUTPUT = re.compile(r"anti-commuted with these detectors/observables:\s+([DL]\d+)")  # Stim's words
_SHOWN_DETECTORS = 9


class RandomOutputError(CircuitError):
    """An output is random in the circuit's Clifford stand-in."""


@contextmanager
def naming_random_outputs(circuit: Circuit) -> Iterator[None]:
    """Around a call that has Stim derive the circuit's model."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        found = _RANDOM_OUTPUT.search(str(error))
        reason = f"{output_name(found[1])} is random without noise" if found else str(error).splitlines()[0]
        raise RandomOutputError(
            f"No error model follows from the circuit: {reason.rstrip('.')}. "
            "Give a decoder_model whose detectors and observables are certain without noise.",
            output_line(circuit, found[1]) if found else None,
        ) from error


def check_graphlike(table: ErrorTable, source: Circuit | None) -> None:
    """PyMatching would drop such an error without a word."""
    large = np.flatnonzero(table.part_sizes > 2)
    for part in large[table.probabilities[table.error_of_part[large]] > 0]:
        error = table.error_of_part[table.part_of_detector] == table.error_of_part[part]
        detectors = " ".join(f"D{index}" for index in np.sort(table.detectors[error]))
        shown = " ".join(detectors.split()[:_SHOWN_DETECTORS])
        reason = (
            "Matching needs every error to decompose into parts of at most two detectors, and one does not. "
            f'It flips {shown}. Use decoder = "relay", or give a decomposed decoder_model, as Stim makes '
            "with decompose_errors=True."
        )
        raise InputError(reason) if source is None else CircuitError(reason, _line_of(detectors, source))


def _line_of(detectors: str, circuit: Circuit) -> int | None:
    """Of the first noise that flips just these."""
    numbered = rewritten(circuit, lambda instruction: [replace(instruction, tag=str(instruction.line))])
    with suppress(ValueError):  # as for leakage, which Stim does not know
        proxy = clifford_proxy(numbered, keeps_tags=True)
        text = str(
            proxy.detector_error_model(approximate_disjoint_errors=True, flatten_loops=True).flattened()
        )
        return min(map(int, re.findall(rf"^error\[(\d+)\]\S+ {detectors}(?: L\d+)*$", text, re.MULTILINE)))
    return None

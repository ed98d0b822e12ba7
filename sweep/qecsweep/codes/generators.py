"""The built-in generators. Each gives text with placeholders, so one call serves every noise strength."""

import inspect
import re
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import stim

from qecsweep.codes.bicycle import bicycle_memory
from qecsweep.codes.colour import superdense_memory
from qecsweep.codes.css import css_memory
from qecsweep.codes.distillation import fifteen_to_one
from qecsweep.codes.honeycomb import honeycomb_memory
from qecsweep.codes.layers import MAX_DISTANCE
from qecsweep.codes.products import product_memory, toric_memory
from qecsweep.codes.surface import cz_memory, xzzx_memory
from qecsweep.inputs.values import whole_number
from qecsweep_kernels.circuit.limits import MAX_PASSES, MAX_QUBITS
from qecsweep_kernels.errors import InputError, located

STIM_TASKS = (
    "surface_code:rotated_memory_x",
    "surface_code:rotated_memory_z",
    "surface_code:unrotated_memory_x",
    "surface_code:unrotated_memory_z",
    "repetition_code:memory",
    "color_code:memory_xyz",
)
_NOISE_OPTIONS = (
    "after_clifford_depolarization",
    "after_reset_flip_probability",
    "before_measure_flip_probability",
    "before_round_data_depolarization",
)


def stim_memory(task: str, d: int, rounds: int | None = None) -> str:
    """Stim's circuit with all four of its noise options at p."""
    with located("d"):
        d = whole_number(d, 2, MAX_DISTANCE)
    with located("rounds"):
        rounds = whole_number(d if rounds is None else rounds, 1, MAX_PASSES)
    try:
        circuit = stim.Circuit.generated(
            task, distance=d, rounds=rounds, **dict.fromkeys(_NOISE_OPTIONS, 0.125)
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    # Here rather than by the parser, which would first read megabytes of text.
    if len(circuit.get_final_qubit_coordinates()) > MAX_QUBITS:
        raise InputError(f"d: This code passes the limit of {MAX_QUBITS:,} qubits. Use a smaller one.")
    # Stim prints six digits, so p goes in afterwards.
    return re.sub(r"(DEPOLARIZE[12]|_ERROR)\(0\.125\)", r"\1({p})", str(circuit))


def coherent_memory(basis: str, d: int, rounds: int | None = None, twirl: bool = False) -> str:
    """The rotated surface code with R_Z(theta), or its Pauli twirl, wherever Stim's depolarizes."""
    if twirl not in (True, False):
        raise InputError(f"twirl: {twirl!r} is not true or false.")
    noise = "Z_ERROR({sin(pi * theta / 2) ** 2})" if twirl else "R_Z[noise]({theta})"
    return re.sub(
        r"DEPOLARIZE[12]\(\{p\}\)", noise, stim_memory(f"surface_code:rotated_memory_{basis}", d, rounds)
    )


def _without_noise(generator: Callable[..., str]) -> Callable[..., str]:
    """For a named noise model. A built-in's noise is on the lines that hold a placeholder."""

    @wraps(generator)
    def clean(**arguments: Any) -> str:
        text = re.sub(r"\b(M[XYZ]*)\(\{p\}\)", r"\1", generator(**arguments))  # a noisy measurement stays
        return re.sub(r"(?m)^.*\(\{.*\}\).*\n", "", text)

    return clean


GENERATORS: dict[str, Callable[..., str]] = {
    **{task: partial(stim_memory, task) for task in STIM_TASKS},
    **{f"surface_code:coherent_memory_{basis}": partial(coherent_memory, basis) for basis in "xz"},
    **{f"surface_code:cz_memory_{basis}": partial(cz_memory, basis) for basis in "xz"},
    **{f"color_code:superdense_memory_{basis}": partial(superdense_memory, basis) for basis in "xz"},
    **{f"bivariate_bicycle:memory_{basis}": partial(bicycle_memory, basis) for basis in "xz"},
    **{f"css:memory_{basis}": partial(css_memory, basis) for basis in "xz"},
    **{f"hypergraph_product:memory_{basis}": partial(product_memory, basis) for basis in "xz"},
    **{f"toric_code:memory_{basis}": partial(toric_memory, basis) for basis in "xz"},
    **{f"surface_code:xzzx_memory_{basis}": partial(xzzx_memory, basis) for basis in "xz"},
    "honeycomb_code:memory": honeycomb_memory,
    "distillation:15_to_1": fifteen_to_one,
}


def built_in(name: str, folder: Path, clean: bool) -> Callable[..., str]:
    """Paths among its parameters are relative to `folder`."""
    generator = GENERATORS[name]
    if "folder" in inspect.signature(generator).parameters:
        generator = partial(generator, folder)
    return _without_noise(generator) if clean else generator

"""The columns that a built-in generator gives its points: n, k, d and rounds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qecsweep.codes.bicycle import bicycle_parameters
from qecsweep.codes.css import code_in_files
from qecsweep.codes.products import product_code
from qecsweep.inputs.values import Parameters, whole_number

# By the start of a generator's name: the data qubits at a distance, and the logical qubits.
_BY_DISTANCE: dict[str, tuple[Callable[[int], int], int]] = {
    "surface_code:unrotated": (lambda d: d * d + (d - 1) ** 2, 1),
    "surface_code:": (lambda d: d * d, 1),
    "repetition_code:": (lambda d: d, 1),
    "color_code:": (lambda d: (3 * d * d + 1) // 4, 1),
    "toric_code:": (lambda d: 2 * d * d, 2),
    "honeycomb_code:": (lambda d: 9 * d * d // 2, 2),
}
_FROM_FILES: dict[str, Callable[..., Any]] = {"css": code_in_files, "hypergraph_product": product_code}


def code_facts(name: str, folder: Path, arguments: Parameters) -> Parameters:
    """For arguments that the generator has taken."""
    family = name.partition(":")[0]
    if family in _FROM_FILES:
        n, k, d = _FROM_FILES[family](folder, **arguments).parameters
    elif family == "bivariate_bicycle":
        n, k, d = bicycle_parameters(**arguments)
    elif known := next((own for start, own in _BY_DISTANCE.items() if name.startswith(start)), None):
        d = whole_number(arguments["d"])
        n, k = known[0](d), known[1]
    else:
        return {}
    return {"n": n, "k": k, "d": d, "rounds": whole_number(arguments.get("rounds", d))}

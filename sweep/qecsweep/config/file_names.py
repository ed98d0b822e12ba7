"""Parameters in the names of circuit files."""

import re

from qecsweep.inputs.values import MAX_COUNT, Parameters, Value


def parameters_in_name(stem: str) -> Parameters:
    """`d=5,b=X` gives d and b, as in sinter. Any other name gives none."""
    terms = [[part.strip() for part in term.split("=")] for term in stem.split(",")]
    if not all(len(term) == 2 and term[0] for term in terms):
        return {}
    return {name: _typed(value) for name, value in terms}


def _typed(value: str) -> Value:
    if re.fullmatch(r"[-+]?\d+", value):
        return int(value) if abs(int(value)) <= MAX_COUNT else value
    return float(value) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", value) else value

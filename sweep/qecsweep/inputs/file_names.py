"""Parameters in the names of circuit files."""

import re
from collections.abc import Container

from qecsweep.inputs.values import MAX_COUNT, Parameters, Value

PREFIX = "file_"  # of a name that is taken


def parameters_in_name(stem: str, taken: Container[str] = ()) -> Parameters:
    """`d=5,b=X` gives d and b, as in sinter. Any other name gives none."""
    terms = [[part.strip() for part in term.split("=", 1)] for term in _terms(stem)]
    if not all(
        len(term) == 2 and term[0] and "=" not in re.sub(r"[(\[{].*[)\]}]", "", term[1]) for term in terms
    ):
        return {}
    return {PREFIX * (name in taken) + name: typed(value) for name, value in terms}


def _terms(stem: str) -> list[str]:
    """A comma inside brackets, as in `nkd=[[72,12,6]]`, belongs to its value."""
    terms: list[str] = []
    for piece in stem.split(","):
        if terms and _depth(terms[-1]) > 0:
            terms[-1] += f",{piece}"
        else:
            terms.append(piece)
    return terms if _depth(terms[-1]) <= 0 else stem.split(",")


def _depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def typed(value: str) -> Value:
    if re.fullmatch(r"[-+]?\d+", value):
        return int(value) if abs(int(value)) <= MAX_COUNT else value
    return float(value) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", value) else value

"""Bivariate bicycle codes (Bravyi, Cross, Gambetta, Maslov, Rall and Yoder, 2024).

With x and y the cyclic shifts of an l by m torus, the X checks are [A | B] and the Z checks [B^T | A^T].
"""

import re
from typing import Any, NamedTuple

from qecsweep.codes.css import Checks, CssCode, Schedule, code_of, memory, scheduled_memory
from qecsweep.inputs.values import text, whole_number
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS
from qecsweep_kernels.errors import InputError, located, suggestion


class Published(NamedTuple):
    logicals: int
    distance: int  # an upper bound above 18
    l: int  # noqa: E741 - the paper's name
    m: int
    a: str
    b: str


CODES = {
    "bb72": Published(12, 6, 6, 6, "x^3 + y + y^2", "y^3 + x + x^2"),
    "bb90": Published(8, 10, 15, 3, "x^9 + y + y^2", "1 + x^2 + x^7"),
    "bb108": Published(8, 10, 9, 6, "x^3 + y + y^2", "y^3 + x + x^2"),
    "bb144": Published(12, 12, 12, 6, "x^3 + y + y^2", "y^3 + x + x^2"),
    "bb288": Published(12, 18, 12, 12, "x^3 + y^2 + y^7", "y^3 + x + x^2"),
    "bb360": Published(12, 24, 30, 6, "x^9 + y + y^2", "y^3 + x^25 + x^26"),
    "bb756": Published(16, 34, 21, 18, "x^3 + y^10 + y^17", "y^5 + x^3 + x^19"),
}
_BY_NAME = {
    **CODES,
    **{f"[[{2 * code.l * code.m},{code.logicals},{code.distance}]]": code for code in CODES.values()},
    "gross": CODES["bb144"],
    "two_gross": CODES["bb288"],
}
# The paper's order of each check's six gates: three on the left block, then three on the right.
_X_ORDER, _Z_ORDER = (1, 4, 3, 5, 0, 2), (3, 5, 0, 1, 2, 4)
_FACTOR = r"([xy])(?:\^(-?[0-9]{1,9}))?"


def bicycle_memory(
    basis: str,
    code: str | None = None,
    l: int | None = None,  # noqa: E741
    m: int | None = None,
    a: str | None = None,
    b: str | None = None,
    rounds: int | None = None,
) -> str:
    if code is not None and (l, m, a, b) == (None,) * 4:
        with located("code"):
            known = _published(text(code))
        return _memory(basis, *_code(*known[2:]), known.distance if rounds is None else rounds)
    if code is not None or l is None or m is None or a is None or b is None:
        raise InputError('Under [grid], give either a code, such as "bb144", or all of l, m, a and b.')
    return _memory(basis, *_code(l, m, a, b), rounds)


def bicycle_parameters(**arguments: Any) -> tuple[int, int, int]:
    """n, k and d, for arguments that `bicycle_memory` has taken."""
    if "code" in arguments:
        known = _published(arguments["code"])
        return 2 * known.l * known.m, known.logicals, known.distance
    return _code(*(arguments[name] for name in "lmab"))[0].parameters


def _memory(basis: str, code: CssCode, schedule: Schedule | None, rounds: int | None) -> str:
    if schedule is None:
        return scheduled_memory(basis, code, rounds)
    return memory(basis, code.qubits, code.checks, code.parameters[2] if rounds is None else rounds, schedule)


def _published(name: str) -> Published:
    if (known := _BY_NAME.get(name.lower().replace(" ", "").replace("-", "_"))) is None:
        raise InputError(f"There is none named {name!r}. {suggestion(name, _BY_NAME)}")
    return known


def _code(height: int, width: int, a: str, b: str) -> tuple[CssCode, Schedule | None]:
    """With the paper's schedule, if each polynomial has three terms."""
    with located("l"):
        height = whole_number(height, 1, MAX_DENSE_QUBITS // 4)
    with located("m"):
        width = whole_number(width, 1, MAX_DENSE_QUBITS // 4 // height)
    with located("a"):
        a_terms = _terms(text(a), height, width)
    with located("b"):
        b_terms = _terms(text(b), height, width)
    block = height * width

    def checks(sign: int, *polynomials: list[tuple[int, int]]) -> Checks:
        return [
            [
                side * block + (row + sign * down) % height * width + (column + sign * right) % width
                for side, terms in enumerate(polynomials)
                for down, right in terms
            ]
            for row in range(height)
            for column in range(width)
        ]

    x_checks, z_checks = checks(1, a_terms, b_terms), checks(-1, b_terms, a_terms)
    schedule = None
    if len(a_terms) == len(b_terms) == 3:
        x_steps, z_steps = (
            [[(check, support[term]) for check, support in enumerate(own)] for term in order]
            for own, order in ((x_checks, _X_ORDER), (z_checks, _Z_ORDER))
        )
        schedule = Schedule(x_steps, z_steps, x_start=1)
    return code_of(2 * block, x_checks, z_checks), schedule


def _terms(polynomial: str, height: int, width: int) -> list[tuple[int, int]]:
    """The powers of x and y in each."""
    terms = []
    for term in re.sub(r"\s", "", polynomial).replace("**", "^").split("+"):
        if not re.fullmatch(rf"1|{_FACTOR}(\*?{_FACTOR})*", term):
            raise InputError(f"{term!r} in {polynomial!r} is not a term such as 1, x, y^2 or x^3*y.")
        factors = re.findall(_FACTOR, term)
        down, right = (sum(int(power or 1) for name, power in factors if name == axis) for axis in "xy")
        if (powers := (down % height, right % width)) in terms:
            raise InputError(
                f"{term} cancels an earlier term of {polynomial!r}, as x^l = y^m = 1. Remove both."
            )
        terms.append(powers)
    return terms

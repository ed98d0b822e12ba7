"""Arithmetic and comparisons from a config or a placeholder. Each takes bounded time and memory."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import simpleeval

from qecsweep_kernels.errors import InputError, suggestion

MAX_LENGTH = 500
MAX_MAGNITUDE = 1e300

CONSTANTS = {"pi": math.pi, "true": True, "false": False}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, int, len, max, min)},
    **{name: getattr(math, name) for name in ("ceil", "floor", "sqrt", "exp", "log", "log10")},
    **{name: getattr(math, name) for name in ("sin", "cos", "asin", "acos")},
    "round": lambda number: round(number),
}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_LOGIC = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn, ast.Not, ast.USub, ast.UAdd)
_ALLOWED = "it may hold only + - * / // % **, comparisons, 'in', 'and', 'or', 'not', 'if', lists and calls"


def _bounded(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """simpleeval would take 3 * "5" for "555", and minutes for a large power."""

    def apply(left: Any, right: Any) -> Any:
        for operand in (left, right):
            if not isinstance(operand, int | float):
                raise TypeError(f"{operand!r} is not a number")
        # Floats overflow at once where integers would grow without end.
        estimate = operation(float(left), float(right))
        if isinstance(estimate, complex) or not abs(estimate) < MAX_MAGNITUDE:
            raise OverflowError
        return operation(left, right)

    return apply


_OPERATORS: dict[type, Callable[..., Any]] = {node: simpleeval.DEFAULT_OPERATORS[node] for node in _LOGIC}
_OPERATORS |= {node: _bounded(operation) for node, operation in _ARITHMETIC.items()}


class Expression:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.strip().splitlines())
        self._tree = _parse(self.text)
        nodes = list(ast.walk(self._tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        self.names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
        self._evaluator = simpleeval.EvalWithCompoundTypes(operators=_OPERATORS, functions=dict(FUNCTIONS))
        del self._evaluator.nodes[ast.Attribute], self._evaluator.nodes[ast.JoinedStr]  # they run other code

    def require(self, known: Iterable[str]) -> None:
        """Refuse an unknown name, even in a branch that is not taken."""
        known = list(known)
        for name in sorted(self.names.difference(known, CONSTANTS)):
            hint = suggestion(name, known) if known else "Give it a value under [grid]."
            raise InputError(f"{self.text!r} uses {name!r}, which is not a parameter. {hint}")

    def __call__(self, values: Mapping[str, Any]) -> bool | int | float | str:
        self.require(values)
        self._evaluator.names = {**CONSTANTS, **values}
        try:
            result = self._evaluator.eval(self.text, self._tree.body)
        except OverflowError:
            reason = f"it leaves the real numbers below {MAX_MAGNITUDE}"
        except simpleeval.FunctionNotDefined as error:
            hint = suggestion(error.func_name, FUNCTIONS)
            raise InputError(f"{self.text!r} calls {error.func_name!r}. {hint}") from None
        except (simpleeval.FeatureNotAvailable, simpleeval.OperatorNotDefined):
            reason = _ALLOWED
        except (simpleeval.InvalidExpression, ArithmeticError, LookupError, TypeError, ValueError) as error:
            reason = str(error) + ("; test the length first, with len()" * isinstance(error, IndexError))
        except RecursionError:
            reason = "it is nested too deeply"
        else:
            if isinstance(result, str) or (isinstance(result, int | float) and abs(result) < MAX_MAGNITUDE):
                return result
            reason = f"{result!r} is not a finite number, text or a truth value"
        used = ", ".join(f"{name} = {values[name]!r}" for name in sorted(self.names) if name in values)
        raise InputError(f"Cannot evaluate {self.text!r}{used and ' with '}{used}: {reason}.")

    def holds(self, values: Mapping[str, Any]) -> bool:
        result = self(values)
        if not isinstance(result, bool):
            raise InputError(f"{self.text!r} gives {result!r}, not true or false. Write a comparison.")
        return result


def _parse(text: str) -> ast.Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(f"An expression has {len(text)} characters, and the limit is {MAX_LENGTH}.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{text!r} is not an expression: {getattr(error, 'msg', error)}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):  # Python normalises names, and would turn a micro sign into a mu
            node.id = ast.get_source_segment(text, node) or node.id
    return tree

"""Text with placeholders such as `{2 * p}`. Filling them in keeps every line number."""

import re

from qecsweep.inputs.expression import Expression
from qecsweep.inputs.values import Parameters, Value
from qecsweep_kernels.errors import CircuitError, InputError

# Comments and tags are matched only to be passed over, except the tags that hold an angle.
_TOKEN = re.compile(r"#.*|\[(?!(?:R_[XYZ]|U3|R_PAULI)\()[^\[\]\n]*\]|\{[ \t]*([^\s{}#][^{}#\n]*)\}")
_IN_PATH = re.compile(r"\{([^{}]+)\}")


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        self._placeholders: dict[str, tuple[Expression, int]] = {}
        line, position = 1, 0
        for token in _TOKEN.finditer(text):
            if token[1] and token[1] not in self._placeholders:
                line, position = line + text.count("\n", position, token.start()), token.start()
                try:
                    self._placeholders[token[1]] = Expression(token[1]), line
                except InputError as error:
                    raise CircuitError(str(error), line) from None
        self.names = {name for expression, _ in self._placeholders.values() for name in expression.names}

    def values(self, parameters: Parameters) -> dict[str, float]:
        values = {}
        for key, (expression, line) in self._placeholders.items():
            try:
                values[key] = _number(expression, parameters)
            except InputError as error:
                raise CircuitError(str(error), line) from None
        return values

    def filled(self, parameters: Parameters) -> str:
        written = {key: _written(value) for key, value in self.values(parameters).items()}
        return _TOKEN.sub(lambda token: written.get(token[1], token[0]), self.text) if written else self.text


class PathTemplate:
    """A path has no comments or tags, and its placeholders may give text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._placeholders = {key: Expression(key) for key in _IN_PATH.findall(text)}
        self.names = {name for expression in self._placeholders.values() for name in expression.names}

    def filled(self, parameters: Parameters) -> str:
        return _IN_PATH.sub(lambda token: _written(self._placeholders[token[1]](parameters)), self._text)


def _written(value: Value) -> str:
    """Without ".0", a whole number also serves as a REPEAT count."""
    return value if isinstance(value, str) else repr(float(value)).removesuffix(".0")


def _number(expression: Expression, parameters: Parameters) -> float:
    value = expression(parameters)
    if isinstance(value, str):
        raise InputError(f"{{{expression.text}}} is the text {value!r}. Give a number, without quotes.")
    return float(value)

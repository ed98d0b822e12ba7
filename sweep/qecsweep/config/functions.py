"""A user's function, from a dict or as "my_file.py:function", whose arguments are the grid's parameters."""

import inspect
import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from qecsweep.config.neighbours import Neighbours
from qecsweep.inputs.files import read_text, split_function
from qecsweep.inputs.values import Parameters
from qecsweep_kernels.errors import InputError, suggestion


class Function:
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        surroundings: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.name, self._function, self._surroundings = name, function, surroundings
        try:
            self._signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise InputError(f"{name} is not a Python function.") from None
        self.accepted = tuple(self._signature.parameters)
        self._takes_all = any(slot.kind is slot.VAR_KEYWORD for slot in self._signature.parameters.values())

    def arguments(self, parameters: Parameters) -> Parameters:
        return {name: value for name, value in parameters.items() if self._takes_all or name in self.accepted}

    def call(self, role: str, arguments: Parameters, *leading: Any) -> Any:
        try:
            self._signature.bind(*leading, **arguments)
        except TypeError as error:
            if str(error).startswith("missing"):
                raise InputError(f"The {role} is {error}. Give it a value under [grid].") from None
            form = f"({'circuit, ' * len(leading)}parameters by name)"
            raise InputError(f"The {role} must take {form}, but: {error}.") from None
        with _users_code(f"The {role}"), self._surroundings():
            return self._function(*leading, **arguments)


def users_function(given: str | Callable[..., Any], folder: Path) -> Function | None:
    """None for text of another form."""
    if not isinstance(given, str):
        return Function(getattr(given, "__name__", type(given).__name__), given)
    if (reference := split_function(given, folder)) is None:
        return None
    path, name = reference
    read_text(path)
    neighbours = Neighbours(path.parent)
    with _users_code(path), neighbours.importable():
        functions = {key: value for key, value in runpy.run_path(str(path)).items() if callable(value)}
    if name not in functions:
        raise InputError(f"{path} has no function {name!r}. {suggestion(name, functions)}")
    return Function(given, functions[name], neighbours.importable)


@contextmanager
def _users_code(what: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if isinstance(error, SyntaxError) else f" at {frame.filename}:{frame.lineno}"
        raise InputError(f"{what} raised {type(error).__name__}{place}: {error}") from error

"""The text of a config's circuits and models: from files, built-in generators and users' functions."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import stim

from qecsweep.codes.facts import code_facts
from qecsweep.codes.generators import GENERATORS, built_in
from qecsweep.columns import RESERVED_NAMES
from qecsweep.config.functions import Function, users_function
from qecsweep.config.noise import NoiseLayers
from qecsweep.config.schema import Config
from qecsweep.config.template import PathTemplate, Template
from qecsweep.inputs.file_names import PREFIX, parameters_in_name
from qecsweep.inputs.files import in_folder, is_error_model, matching_files, read_text, storable
from qecsweep.inputs.reading import original
from qecsweep.inputs.values import Parameters, Value
from qecsweep_kernels.circuit.limits import MAX_CHARACTERS
from qecsweep_kernels.circuit.stim_text import circuit_text
from qecsweep_kernels.errors import InputError, located, suggestion


class CircuitFile:
    """Read once, so that an edit during a run cannot change a point."""

    accepted: tuple[str, ...] = ()

    def __init__(self, path: Path, name: str, parameters: Parameters) -> None:
        self.name, self.parameters, self._is_model = storable(name), parameters, is_error_model(path)
        self._packed = _packed(read_text(path) if self._is_model else read_text(path, MAX_CHARACTERS))

    def template(self, parameters: Parameters) -> tuple[Template, bool]:
        """With whether it is the text of a .dem, and not of a circuit."""
        return _unpacked(self._packed), self._is_model

    def arguments(self, parameters: Parameters) -> Parameters:
        """The parameters on which the template depends."""
        return {}

    def facts(self, parameters: Parameters) -> Parameters:
        """Of its code, as far as they are known."""
        return {}


class Generator:
    """Called once for each set of arguments: it may be slow, and need not give the same text twice."""

    def __init__(self, function: Function, folder: Path) -> None:
        self._folder = folder
        self.name, self.accepted, self._function = function.name, function.accepted, function
        self.parameters: Parameters = {}  # only a file's name brings any
        self._facts: dict[tuple[tuple[str, Value], ...], Parameters] = {}
        self._results: dict[tuple[tuple[str, Value], ...], tuple[bytes, bool]] = {}

    def template(self, parameters: Parameters) -> tuple[Template, bool]:
        arguments = self.arguments(parameters)
        key = tuple(arguments.items())
        if key not in self._results:
            made = self._function.call("generator", arguments)
            is_model = isinstance(made, stim.DetectorErrorModel)
            self._results[key] = _packed(str(made) if is_model else circuit_text(made)), is_model
        packed, is_model = self._results[key]
        return _unpacked(packed), is_model

    def arguments(self, parameters: Parameters) -> Parameters:
        return self._function.arguments(parameters)

    def facts(self, parameters: Parameters) -> Parameters:
        arguments = self.arguments(parameters)
        if (key := tuple(arguments.items())) not in self._facts:
            self._facts[key] = (
                code_facts(self.name, self._folder, arguments) if self.name in GENERATORS else {}
            )
        return self._facts[key]


class ModelFiles:
    """`decoder_model`: a circuit or a .dem. Its path may hold placeholders, as its text may."""

    def __init__(self, path: str, folder: Path) -> None:
        self.is_circuit = not is_error_model(path)
        self._path = PathTemplate(path)
        self._folder = folder
        self._templates: dict[Path, Template] = {}

    def path(self, parameters: Parameters) -> Path:
        return in_folder(self._path.filled(parameters), self._folder)

    def template(self, parameters: Parameters) -> Template:
        path = self.path(parameters)
        if path not in self._templates:
            contents = read_text(path)
            with located(path):
                self._templates[path] = Template(contents)
        return self._templates[path]

    def names(self, parameters: Parameters) -> set[str]:
        return self._path.names | self.template(parameters).names


def circuit_texts(config: Config, folder: Path, noise: NoiseLayers) -> Sequence[CircuitFile | Generator]:
    if config.generator:
        with located("generator"):
            functions = [_generator(given, folder, clean=noise.has_base) for given in config.generator]
            name, count = Counter(function.name for function in functions).most_common(1)[0]
            if count > 1:
                raise InputError(
                    f"{count} are named {name!r}, and rows could not tell them apart. Rename one."
                )
            return [Generator(function, folder) for function in functions]
    with located("circuits"):
        found = {
            path.resolve(): path for pattern in config.circuits for path in matching_files(pattern, folder)
        }
        stems = Counter(path.stem for path in found.values())
        clashing = {path.parent for path in found.values() if stems[path.stem] > 1}
        return [
            CircuitFile(
                path, _name(path, folder, path.parent in clashing), _file_parameters(path, config, noise)
            )
            for path in found.values()
        ]


def _file_parameters(path: Path, config: Config, noise: NoiseLayers) -> Parameters:
    """Where [noise] takes p from the config, the p in a name is the strength that the file was written at."""
    sets_p = "p" in {*config.grid, *config.derive} and "p" in noise.names({"p": 0})
    parameters = parameters_in_name(path.stem, RESERVED_NAMES | {"p"} if sets_p else RESERVED_NAMES)
    written = parameters.get(f"{PREFIX}p", noise.rescale_from)
    if sets_p and noise.rescale_from and written != noise.rescale_from:
        raise InputError(
            f"{path.name} has p={written} in its name, but rescale_from is {noise.rescale_from}. "
            "Give only files that were written at that strength."
        )
    return parameters


def _name(path: Path, folder: Path, by_path: bool) -> str:
    """All files of a folder are named alike, as their curves belong together."""
    if not by_path:
        return path.stem
    return (path.relative_to(folder) if path.is_relative_to(folder) else original(path)).as_posix()


def _generator(generator: str | Callable[..., Any], folder: Path, clean: bool) -> Function:
    if isinstance(generator, str) and generator in GENERATORS:
        return Function(generator, built_in(generator, folder, clean))
    if (function := users_function(generator, folder)) is None:
        hint = suggestion(str(generator), GENERATORS)
        raise InputError(f"There is none named {generator!r}. {hint} Your own is 'my_file.py:function'.")
    return function


def _packed(text: str) -> bytes:
    return zlib.compress(text.encode(errors="replace"), level=1)


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> Template:
    return Template(zlib.decompress(packed).decode())

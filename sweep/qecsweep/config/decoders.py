"""The decoders that a config names, and the model that it gives them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from qecsweep.config.schema import Config
from qecsweep.config.template import PathTemplate, Template
from qecsweep.inputs.expression import Expression
from qecsweep.inputs.files import in_folder, is_error_model, read_text, split_function
from qecsweep.inputs.values import Parameters, text
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.decoders.external.users import DecoderFile, DecoderObject, is_sinter_decoder
from qecsweep_kernels.decoders.spec import DecoderSpec, check_option_names, decoder_spec, options_of
from qecsweep_kernels.errors import InputError, located

_PLACEHOLDER = re.compile(r"\s*\{([^{}]+)\}\s*")


@dataclass(frozen=True)
class DecoderChoice:
    """One entry of `decoder`. Its options may hold placeholders."""

    name: str
    code: DecoderFile | DecoderObject | None
    options: Mapping[str, Any]

    @property
    def label(self) -> str:
        terms = ",".join(f"{option}={_shown(value)}" for option, value in sorted(self.options.items()))
        return f"{self.name}({terms})" if terms else self.name

    @cached_property
    def _placeholders(self) -> dict[str, Expression]:
        found = {key: _PLACEHOLDER.fullmatch(v) for key, v in self.options.items() if isinstance(v, str)}
        return {option: Expression(match[1]) for option, match in found.items() if match}

    @property
    def names(self) -> set[str]:
        """Of the parameters that it reads."""
        return {name for expression in self._placeholders.values() for name in expression.names}

    @property
    def decodes(self) -> bool:
        return self.code is not None or self.name != "none"

    def spec(self, parameters: Parameters, model: Circuit | str | None = None) -> DecoderSpec:
        filled = {option: expression(parameters) for option, expression in self._placeholders.items()}
        return decoder_spec(self.name, {**self.options, **filled}, self.code, model)


def decoders_of(config: Config, folder: Path) -> dict[str, DecoderChoice]:
    """By label."""
    with located("decoder"):
        listed = [decoder_choice(entry, folder) for entry in config.decoder]
        choices = {choice.label: choice for choice in listed}
        if any(choice != choices[choice.label] for choice in listed):
            raise InputError("Two decoders have one name. Give each a class or a function of its own.")
    if config.decoder_model and not any(choice.decodes for choice in listed):
        raise InputError('decoder_model: No decoder reads it. Add decoder = "pymatching", or another.')
    if not config.gaps:
        return choices
    able = {
        label: choice for label, choice in choices.items() if "gaps" in options_of(choice.name, choice.code)
    }
    if not able:
        raise InputError("gaps: Gaps need a decoder such as 'matching' or 'pymatching'.")
    return choices | {label: replace(c, options={"gaps": True, **c.options}) for label, c in able.items()}


def decoder_choice(entry: Any, folder: Path) -> DecoderChoice:
    """From a name, "my_file.py:function", a `sinter.Decoder`, or a table with one of them as its `name`."""
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    decoder = options.pop("name", None)
    if is_sinter_decoder(decoder):
        choice = DecoderChoice(type(decoder).__name__, DecoderObject.of(decoder), options)
    elif not isinstance(decoder, str):
        raise InputError('Give a name in quotes, or a table such as { name = "matching", gaps = true }.')
    elif reference := split_function(text(decoder), folder):
        choice = DecoderChoice(decoder, DecoderFile(read_text(reference[0]), reference[1]), options)
    else:
        choice = DecoderChoice(decoder, None, options)
    check_option_names(choice.name, options, choice.code)
    if not choice.names:
        choice.spec({})
    return choice


def _shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).replace(" ", "")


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

"""A decoder as a config or a caller names it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from qecsweep.inputs.expression import Expression
from qecsweep.inputs.files import read_text, split_function
from qecsweep.inputs.values import Parameters, text
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.decoders.external.users import DecoderFile, DecoderObject, is_sinter_decoder
from qecsweep_kernels.decoders.spec import DecoderSpec, check_option_names, decoder_spec, options_of
from qecsweep_kernels.errors import InputError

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


def with_settings(choices: list[DecoderChoice], gaps: bool, has_model: bool) -> list[DecoderChoice]:
    """`gaps` and `decoder_model` hold for the decoders that take them, and one must."""
    if has_model and not any(choice.decodes for choice in choices):
        raise InputError('decoder_model: No decoder reads it. Add decoder = "pymatching", or another.')
    able = [choice for choice in choices if gaps and "gaps" in options_of(choice.name, choice.code)]
    if gaps and not able:
        raise InputError("gaps: Gaps need a decoder such as 'matching' or 'pymatching'.")
    return [replace(c, options={"gaps": True, **c.options}) if c in able else c for c in choices]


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

"""TOML text or a dict, with the overrides of --set, to a checked Config."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from qecsweep.config.schema import LEARNED, Config, Find, NoiseTable, RecordedTable, Stop
from qecsweep.inputs.files import read_text
from qecsweep.inputs.values import plain
from qecsweep.points.settings import in_words
from qecsweep_kernels.errors import InputError, located, suggestion

MAX_CONFIG_BYTES = 2**20
MAX_KEY_PARTS = 64  # tomllib's memory grows with the square of their number
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"\.(?:{_KEY_PART}\.){{{MAX_KEY_PARTS - 1}}}")
_TOO_MANY_PARTS = f"A key has more dotted parts than the limit of {MAX_KEY_PARTS}. Two are enough for any."
_WORD_LISTS = ("decoder", "recorded.simulate")
KEYS = (
    *Config.model_fields,
    *(f"noise.{key}" for key in NoiseTable.model_fields),
    *(f"stop.{key}" for key in Stop.model_fields),
    *(f"find.{key}" for key in Find.model_fields),
    *(f"recorded.{key}" for key in RecordedTable.model_fields),
)


def read_config(source: Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Config:
    if isinstance(source, Mapping):
        return _checked(overridden(plain(source), overrides))
    text = read_text(source, MAX_CONFIG_BYTES)
    with located(source):
        if source.suffix == ".stim":
            raise InputError(f'This is a circuit. Name it in a TOML config: circuits = ["{source.name}"].')
        return _checked(overridden(_toml(text), overrides))


def _toml(text: str) -> dict[str, Any]:
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise InputError(f"line {line}: {_TOO_MANY_PARTS}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("Lists or tables are nested too deeply.") from None
    except ValueError as error:
        hint = " Write paths with / or in single quotes." * ("'\\'" in str(error) or "hex" in str(error))
        raise InputError(f"Not valid TOML in UTF-8: {error}.{hint}") from None


def overridden(document: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        key, equals, written = (part.strip() for part in override.partition("="))
        if not (key and equals):
            raise InputError(f"--set {override!r} is not KEY=VALUE, as in --set stop.max_shots=1e9.")
        *tables, last = key.split(".")
        if len(tables) >= MAX_KEY_PARTS:
            raise InputError(f"--set: {_TOO_MANY_PARTS}")
        table = document
        if tables == ["decoder"] and not isinstance(document.get("decoder"), dict | list | None):
            document["decoder"] = {"name": document["decoder"]}
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise InputError(f"--set {override!r}: {name!r} is not a table.")
        table[last] = _override_value(written, may_be_words=key in _WORD_LISTS or tables == ["grid"])
    return document


def _override_value(written: str, may_be_words: bool = False) -> Any:
    """A TOML value, a list without its brackets, or else text: the shell has taken the quotes."""
    for form in (written, f"[{written}]"):
        try:
            return _toml(f"value = {form}")["value"]
        except InputError:
            continue
    if may_be_words and re.search(r"^\[|,", written) and not written.startswith("{"):
        return [_override_value(word.strip()) for word in written.strip("[],").split(",")]
    return float(written) if re.fullmatch(r"[-+]?(\d+\.|\.\d+)([eE][-+]?\d+)?", written) else written


def _checked(document: dict[str, Any]) -> Config:
    parameters = []
    for table in ("grid", "derive"):
        names = document.get(table)
        for key in names if isinstance(names, dict) else ():
            if key in Config.model_fields and key != "leakage":  # a natural name for its rate
                raise InputError(
                    f"{table}.{key}: {key!r} is a key of the config. Put it above the first [table]."
                )
            parameters.append(f"{table}.{key}")
    try:
        config = Config.model_validate(_without_none(document))
    except ValidationError as error:
        raise InputError(_explained(error.errors()[0], parameters, document)) from None
    if config.recorded:
        return _for_recorded_shots(config)
    if config.soft_readout and (config.method != Config.model_fields["method"].default or config.has_budget):
        raise InputError('soft_readout: It needs method = "direct", and no budget. Remove one of them.')
    if config.decoder_model == LEARNED:
        raise InputError('decoder_model: "learned" needs shots to learn from. Name them under [recorded].')
    if bool(config.circuits) == bool(config.generator):
        raise InputError('Give either circuits = ["my_circuit.stim"] or a generator, and not both.')
    if config.paired and (len(config.decoder) < 2 or config.method != "direct" or config.find):
        raise InputError(
            'paired: It needs a list of decoders and method = "direct", and no [find]. Remove it.'
        )
    if config.stop == Stop() and not config.find:
        raise InputError(f"stop: Give at least one of {', '.join(Stop.model_fields)} under [stop].")
    return config


def _for_recorded_shots(config: Config) -> Config:
    """They need no stop rule, as their files end."""
    for key in ("circuits", "generator", "method", "find", "reference", "precision", "score", "leakage"):
        if getattr(config, key) != Config.model_fields[key].default:
            raise InputError(
                f"{key}: This is for sampled shots, and those of [recorded] are read. Remove it."
            )
    if config.soft_readout and config.recorded and not config.recorded.soft_measurements:
        raise InputError("soft_readout: These files hold hard bits. Give recorded.soft_measurements.")
    if config.has_budget:
        raise InputError("noise.budget: The noise of recorded shots cannot be varied. Remove it.")
    return config


def _without_none(table: dict[str, Any]) -> dict[str, Any]:
    """From Python, None asks for the default."""
    kept = {key: value for key, value in table.items() if value is not None}
    if isinstance(layers := kept.get("noise"), list):
        kept["noise"] = [_without_none(layer) if isinstance(layer, dict) else layer for layer in layers]
    return {key: _without_none(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _explained(problem: Mapping[str, Any], parameters: list[str], document: dict[str, Any]) -> str:
    match problem["loc"]:
        case ("noise", int(index), *rest):
            place = f"Layer {index + 1} of [[noise]]: " * isinstance(document["noise"], list)
            return place + _explained({**problem, "loc": ("noise", *rest)}, parameters, document)
    path = [str(part) for part in problem["loc"] if part != "[key]"]
    key = ".".join(path)
    match problem["type"]:
        case "extra_forbidden":
            return f"There is no key {key!r}. {_key_hint(path, parameters)}"
        case "model_type" | "dict_type":
            return f"{key}: This is a table: write [{key}] on a line, and its keys below."
        case "missing":
            return f"{key}: This key is needed."
        case "bool_type":
            return f"{key}: Write true or false, in lower case and without quotes."
        case _:
            return f"{key}: {in_words(problem)}"


def _key_hint(path: list[str], parameters: list[str]) -> str:
    if path[-1] in Config.model_fields:
        return f"Put {path[-1]!r} above the first [table]."
    elsewhere = (key for key in (*parameters, *KEYS) if key.endswith(f".{path[-1]}"))
    return suggestion(next(elsewhere, ".".join(path)), [*parameters, *KEYS])

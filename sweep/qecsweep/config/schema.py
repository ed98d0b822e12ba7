"""The keys of a config, and what each may hold."""

import keyword
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, PlainValidator, StrictBool, WrapValidator, model_validator

from qecsweep.inputs import values
from qecsweep.inputs.expression import Expression
from qecsweep.inputs.values import Value
from qecsweep.methods.direct import DIRECT
from qecsweep.methods.registry import method_named
from qecsweep.noise.layers import AXES, LAYERS
from qecsweep.noise.places import place_named
from qecsweep.points.settings import Settings, Table
from qecsweep_kernels.errors import InputError, located, suggestion

RANGE_KEYS = ("start", "stop", "num", "log")
LEARNED = "learned"  # in place of a model's file
MAX_NAMES = 256  # under [grid], and under [derive]


def _grid(table: Any) -> Any:
    """Refuses long ranges before they are written out."""
    sizes: dict[str, int] = {}
    _few_names(table)
    for name, axis in table.items() if isinstance(table, dict) else ():
        with suppress(InputError):  # the axis reports its own faults
            if isinstance(axis, dict | list):
                sizes[name] = len(axis) if isinstance(axis, list) else _length(axis.get("num"))
        values.check_points(sizes)
    return table


def _length(value: Any) -> int:
    return values.whole_number(value, 1, values.MAX_POINTS)


def _axis(value: Any) -> list[Value]:
    axis = [values.parameter_value(item) for item in values.listed(_range(value))]
    if len({isinstance(item, str) for item in axis}) > 1:
        raise InputError("The list mixes text with numbers. Write numbers without quotes.")
    return list(dict.fromkeys(axis))


def _range(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for key in value.keys() - RANGE_KEYS:
        raise InputError(f"A range has no key {key!r}. {suggestion(key, RANGE_KEYS)}")
    if not {"start", "stop", "num"} <= value.keys() or not isinstance(value.get("log", False), bool):
        raise InputError("A range is { start = 0.001, stop = 0.1, num = 9 }, with log = true if wanted.")
    with located("num"):
        count = _length(value["num"])
    end = values.positive_number if value.get("log") else values.number
    space = np.geomspace if value.get("log") else np.linspace
    with np.errstate(all="ignore"):
        steps = space(float(end(value["start"])), float(end(value["stop"])), count)
    # Twelve digits, so that a range's 0.01 is the same point as a listed 0.01 on every machine.
    rounded = [float(f"{step:.12g}") for step in steps]
    whole = all(isinstance(value[key], int) for key in ("start", "stop")) and all(
        map(float.is_integer, rounded)
    )
    return [int(step) for step in rounded] if whole else rounded


def _parameter_name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError("A parameter's name is a letter, then letters, digits or _, and no Python keyword.")
    return name


def _expression(value: Any) -> Expression:
    return Expression(repr(values.number(value)) if isinstance(value, int | float) else values.text(value))


def _generator(value: Any) -> str | Callable[..., Any]:
    return value if callable(value) else values.text(value)


def _generators(value: Any) -> list[str | Callable[..., Any]]:
    return [*map(_generator, values.listed(value))]


def _few_names(table: Any) -> Any:
    if isinstance(table, dict) and len(table) > MAX_NAMES:
        raise InputError(f"There are {len(table):,} names, and the limit is {MAX_NAMES}. Give fewer.")
    return table


def _model(value: Any) -> str | Callable[..., Any]:
    if callable(value) or re.search(r"\.py(:[^:]*)?$", values.text(value)):
        return _generator(value)
    if (name := value.lower()) not in LAYERS:
        raise InputError(
            f"There is no model {value!r}. {suggestion(name, LAYERS)} Your own is 'my_file.py:function'."
        )
    return str(name)


def _places(value: Any) -> tuple[str, ...]:
    return tuple(place_named(values.text(item)) for item in values.listed(value))


def _rotation_axis(value: Any) -> str:
    if (axis := values.text(value).upper()) not in AXES:
        raise InputError(f"There is no axis {value!r}. Choose from: {', '.join(AXES)}.")
    return axis


def _formula(value: Any) -> Expression:
    return Expression(str(value).lower()) if isinstance(value, bool) else _expression(value)


def _layers(value: Any, validate: Callable[[Any], tuple["NoiseTable", ...]]) -> tuple["NoiseTable", ...]:
    """[noise] is one layer, and each [[noise]] another."""
    layers = validate(value if isinstance(value, list) else [value])
    if any(layer.rescale_from for layer in layers[1:]):
        raise InputError("rescale_from scales the circuit's own noise, so it is the first layer.")
    return layers


def _search_range(value: Any) -> tuple[float, float]:
    ends = [float(values.positive_number(end)) for end in values.listed(value)]
    if len(ends) != 2 or not 1.1 * ends[0] <= ends[1] <= 1e12 * ends[0]:
        raise InputError("Give two strengths, the second 1.1 to 1e12 times the first, such as [0.001, 0.03].")
    return ends[0], ends[1]


def _relative_precision(value: Any) -> float:
    if not 1e-4 <= (share := values.positive_number(value)) <= 0.5:
        raise InputError(f"{share:g} is not from 0.0001 to 0.5. For 0.5% of the threshold, write 0.005.")
    return share


Budget = Annotated[int | None, PlainValidator(lambda value: values.whole_number(value, least=1))]
Positive = Annotated[float | None, PlainValidator(values.positive_number)]
Formula = Annotated[Expression | None, PlainValidator(_formula)]
Name = Annotated[str, PlainValidator(_parameter_name)]


class NoiseTable(Table):
    """One layer."""

    rescale_from: Positive = None
    budget: StrictBool = False  # of the whole noise, whichever layer asks
    model: Annotated[str | Callable[..., Any] | None, PlainValidator(_model)] = None
    after: Annotated[tuple[str, ...] | None, PlainValidator(_places)] = None
    axis: Annotated[str | None, PlainValidator(_rotation_axis)] = None
    table: Annotated[str | None, PlainValidator(values.text)] = None
    average_infidelity: StrictBool | None = None
    p: Formula = None
    bias: Formula = None
    theta: Formula = None
    twirl: Formula = None
    p_leak: Formula = None
    p_loss: Formula = None
    erasure_fraction: Formula = None
    scale: Formula = None
    pulses: Formula = None

    @property
    def given(self) -> dict[str, Any]:
        """Its parameters and settings."""
        return {
            key: value
            for key, value in self
            if value is not None and key not in ("model", "rescale_from", "budget")
        }

    @model_validator(mode="after")
    def _has_its_models_keys(self) -> "NoiseTable":
        if self.model and self.rescale_from:
            raise InputError("Give either rescale_from or model, and not both. Each [[noise]] is one layer.")
        kind = LAYERS.get(self.model) if isinstance(self.model, str) else None
        own = [*kind.parameters, *kind.settings] if kind else []
        for key in (key for key in self.given if key not in own):
            hint = f"Its keys are {', '.join(own)}." if own else "A parameter's values go under [grid]."
            raise InputError(f"This layer has no key {key!r}. {hint}")
        for key in (key for key, default in (kind.settings if kind else {}).items() if default is None):
            if key not in self.given:
                raise InputError(f"The model {self.model!r} needs the key {key!r}.")
        return self


class Stop(Table):
    max_shots: Budget = None
    max_errors: Budget = None
    max_kept: Budget = None
    max_seconds: Positive = None
    relative_error: Positive = None


class Find(Table):
    threshold: Annotated[str, PlainValidator(lambda v: _parameter_name(values.text(v)))] = ""
    best: Annotated[tuple[str, ...], PlainValidator(lambda v: (*map(values.text, values.listed(v)),))] = ()
    range: Annotated[tuple[float, float], PlainValidator(_search_range)] = (0, 0)
    precision: Annotated[float, PlainValidator(_relative_precision)] = 0.01
    size: Annotated[str | None, PlainValidator(values.text)] = None

    @model_validator(mode="after")
    def _has_one_goal(self) -> "Find":
        given = self.model_fields_set - {"precision"}
        if given != {"best"} and given - {"size"} != {"threshold", "range"}:
            raise InputError(
                "Give either a threshold with its range, or best with no threshold, range or size."
            )
        return self


FileName = Annotated[str | None, PlainValidator(values.text)]


class RecordedTable(Table):
    folders: Annotated[list[str], PlainValidator(lambda v: [*map(values.text, values.listed(v))])]
    circuit: Annotated[str, PlainValidator(values.text)]
    measurements: FileName = None
    soft_measurements: FileName = None
    sweep: FileName = None
    detectors: FileName = None
    observables: FileName = None
    simulate: Annotated[list[Literal["circuit", "learned"]], BeforeValidator(values.listed)] = []

    @model_validator(mode="after")
    def _has_one_kind_of_shots(self) -> "RecordedTable":
        given = {key for key, value in self if value} - {"folders", "circuit", "simulate"}
        is_measured = given - {"sweep"} in ({"measurements"}, {"soft_measurements"})
        if not is_measured and given != {"detectors", "observables"}:
            raise InputError(
                "Give either measurements or soft_measurements, with any sweep bits, or else detectors and "
                "observables."
            )
        return self


class Config(Settings):
    circuits: Annotated[list[str], PlainValidator(lambda v: [*map(values.text, values.listed(v))])] = []
    generator: Annotated[list[str | Callable[..., Any]], PlainValidator(_generators)] = []
    decoder: Annotated[list[Any], PlainValidator(values.listed)] = ["none"]
    decoder_model: Annotated[str | None, PlainValidator(values.text)] = None
    method: Annotated[str, PlainValidator(lambda v: method_named(values.text(v)).name)] = DIRECT.name
    soft_readout: Formula = None
    skip: Annotated[Expression | None, PlainValidator(_expression)] = None
    grid: Annotated[dict[Name, Annotated[list[Value], PlainValidator(_axis)]], BeforeValidator(_grid)] = {}
    derive: Annotated[
        dict[Name, Annotated[Expression, PlainValidator(_expression)]], BeforeValidator(_few_names)
    ] = {}
    noise: Annotated[tuple[NoiseTable, ...], WrapValidator(_layers)] = ()
    attach: Annotated[list[str], PlainValidator(lambda v: [*map(values.text, values.listed(v))])] = []
    paired: StrictBool = False
    stop: Stop = Stop()
    find: Find | None = None
    recorded: RecordedTable | None = None

    @property
    def has_budget(self) -> bool:
        return any(layer.budget for layer in self.noise)

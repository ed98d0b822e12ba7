"""Every kind of layer that [noise] can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from qecsweep.inputs.values import Parameters
from qecsweep.noise.add_noise import Channel, NoiseRules, add_noise
from qecsweep.noise.calibration import Calibrated
from qecsweep.noise.calibration_columns import T1, T2, ZZ
from qecsweep.noise.crosstalk import Crosstalk, neighbours
from qecsweep.noise.erasure import with_erasures
from qecsweep.noise.exactness import Twirled
from qecsweep.noise.models import MODELS, NoiseModel, depolarize, is_twirled, over_rotation, parameter
from qecsweep.noise.moments import scheduled
from qecsweep.noise.perfect_ends import with_perfect_ends
from qecsweep.noise.places import GATE_PLACES, AtPlaces
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.errors import InputError

AXES = ("X", "Y", "Z", "XX", "YY", "ZZ")
_MOST_PULSES = 64


@dataclass(frozen=True, slots=True)
class LayerKind:
    variant: str
    parameters: tuple[str, ...]
    apply: Callable[..., Circuit]  # to a circuit, the parameters, and the settings by name
    settings: Mapping[str, Any] = field(default_factory=dict)  # with their defaults; None if one is needed
    needs_clean: bool = False  # it stands in for the circuit's own Pauli noise
    falls_back: bool = False  # `apply` also takes `twirled`, for what cannot be sampled exactly


def _with_noise(circuit: Circuit, rules: NoiseRules) -> Circuit:
    circuit = with_perfect_ends(circuit)
    return add_noise(scheduled(circuit, rules.knows_durations) if rules.idles else circuit, rules)


def _named(model: NoiseModel, circuit: Circuit, parameters: Parameters) -> Circuit:
    return _with_noise(circuit, model.rules(parameters))


def _depolarizing(circuit: Circuit, parameters: Parameters, after: tuple[str, ...]) -> Circuit:
    p = parameter(parameters, "p", most=1)
    return _with_noise(
        circuit, AtPlaces(frozenset(after), {size: depolarize(size, p) for size in (1, 2, 3)}.get)
    )


def _over_rotation(circuit: Circuit, parameters: Parameters, after: tuple[str, ...], axis: str) -> Circuit:
    theta = parameter(parameters, "theta", least=-2, most=2)
    rotation = over_rotation(axis, theta, is_twirled(parameters))
    places = frozenset(["2q"] if len(axis) == 2 and after == GATE_PLACES else after)
    return _with_noise(circuit, AtPlaces(places, lambda size: rotation if len(axis) in (1, size) else None))


def _leaving(
    gate: str, name: str, circuit: Circuit, parameters: Parameters, after: tuple[str, ...]
) -> Circuit:
    channel = Channel(gate, (parameter(parameters, name, most=1),))
    return _with_noise(circuit, AtPlaces(frozenset(after), lambda _: channel))


def _erasure(circuit: Circuit, parameters: Parameters, after: tuple[str, ...]) -> Circuit:
    return with_erasures(circuit, parameter(parameters, "erasure_fraction", most=1), frozenset(after))


def _calibration(
    circuit: Circuit, parameters: Parameters, table: Any, average_infidelity: bool | str, twirled: Twirled
) -> Circuit:
    scale = parameter({"scale": 1, **parameters}, "scale")
    if (pulses := parameter({"pulses": 0, **parameters}, "pulses", most=_MOST_PULSES)) % 2:
        raise InputError(
            f"pulses: {pulses:g} X gates would not leave a qubit as it was. Give an even number."
        )
    if pulses and not any(map(table.has, (T1, T2, ZZ))):
        raise InputError(
            f"pulses: {table.name} has no T1, T2 or ZZ for them to act on. Add those, or remove it."
        )
    is_average = average_infidelity if isinstance(average_infidelity, bool) else None
    return _with_noise(circuit, Calibrated(table, scale, is_average, twirled, int(pulses)))


def _crosstalk(circuit: Circuit, parameters: Parameters) -> Circuit:
    theta = parameter(parameters, "theta", least=-2, most=2)
    return _with_noise(circuit, Crosstalk(dict.fromkeys(neighbours(circuit), theta), is_twirled(parameters)))


_AFTER_GATES, _AFTER_PAIRS = {"after": GATE_PLACES}, {"after": ("2q",)}
LAYERS = {
    **{
        name: LayerKind(model.variant, model.parameters, partial(_named, model), needs_clean=True)
        for name, model in MODELS.items()
    },
    "depolarizing": LayerKind("depolarizing", ("p",), _depolarizing, _AFTER_GATES, needs_clean=True),
    "calibration": LayerKind(
        "calibration",
        ("scale", "twirl", "pulses"),
        _calibration,
        {"table": None, "average_infidelity": "auto"},
        needs_clean=True,
        falls_back=True,
    ),
    "crosstalk": LayerKind("crosstalk", ("theta", "twirl"), _crosstalk),
    "over_rotation": LayerKind(
        "over_rotation", ("theta", "twirl"), _over_rotation, {**_AFTER_GATES, "axis": "Z"}
    ),
    "leakage": LayerKind("leakage", ("p_leak",), partial(_leaving, "LEAKAGE", "p_leak"), _AFTER_PAIRS),
    "loss": LayerKind("loss", ("p_loss",), partial(_leaving, "LOSS", "p_loss"), _AFTER_PAIRS),
    "erasure": LayerKind("erasure", ("erasure_fraction",), _erasure, _AFTER_GATES),
}

"""The named noise models: what each puts after a gate, a reset, a measurement and an idle layer."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from qecsweep.inputs.messages import located
from qecsweep.inputs.values import Parameters, number
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.errors import InputError

Channel = Instruction  # as yet without targets


@dataclass(frozen=True, slots=True)
class Rules:
    after_gate: dict[int, Channel]  # by the gate's number of qubits
    idle: Channel
    reset_flip: float
    result_flip: float
    after_measurement: dict[int, Channel]
    wait: Channel | None = None  # on qubits that idle while others are measured or reset


@dataclass(frozen=True, slots=True)
class NoiseModel:
    variant: str  # stored with the results, since other tools give the same names to other rules
    parameters: tuple[str, ...]
    rules: Callable[[Parameters], Rules]


def _uniform(parameters: Parameters) -> Rules:
    p = _value(parameters, "p", most=1)
    return _everywhere(p, {size: _depolarize(size, p) for size in (1, 2, 3)})


def _biased(parameters: Parameters) -> Rules:
    p, bias = _value(parameters, "p", most=1), _value(parameters, "bias")
    return _everywhere(p, {size: _dephase(size, p, bias) for size in (1, 2, 3)})


def _si1000(parameters: Parameters) -> Rules:
    p = _value(parameters, "p", most=0.2)
    weak = _depolarize(1, p / 10)
    return Rules(
        after_gate={1: weak, 2: _depolarize(2, p), 3: _depolarize(3, p)},
        idle=weak,
        reset_flip=2 * p,
        result_flip=5 * p,
        after_measurement={size: _depolarize(size, p) for size in (1, 2)},
        wait=_depolarize(1, 2 * p),
    )


def _coherent(parameters: Parameters) -> Rules:
    """With p alone, the rotation is the one whose twirl has probability p. With theta alone, p is 0."""
    p = _value(parameters, "p", most=1) if "p" in parameters or "theta" not in parameters else 0.0
    theta = (
        _value(parameters, "theta", least=-math.inf)
        if "theta" in parameters
        else 2 * math.asin(p**0.5) / math.pi
    )
    if (twirl := parameters.get("twirl", False)) not in (True, False):
        raise InputError(f"twirl: {twirl!r} is not true or false.")
    if twirl:
        channel = Channel("Z_ERROR", (math.sin(math.pi * theta / 2) ** 2,))
    else:
        channel = Channel("R_Z", (theta,), tag=COHERENT_NOISE_TAG)
    return replace(_everywhere(p, dict.fromkeys((1, 2, 3), channel)), after_measurement={})


def _everywhere(p: float, channels: dict[int, Channel]) -> Rules:
    return Rules(channels, channels[1], p, p, {size: channels[size] for size in (1, 2)})


def _depolarize(size: int, p: float) -> Channel:
    return Channel(f"DEPOLARIZE{size}", (p,))


def _dephase(size: int, p: float, bias: float) -> Channel:
    """A Pauli of Z and I alone is 2 * bias times as likely as any other, so a bias of 1/2 depolarizes."""
    paulis = list(itertools.product("IXYZ", repeat=size))[1:]
    weights = [2 * bias if set(pauli) <= set("IZ") else 1.0 for pauli in paulis]
    return Channel(f"PAULI_CHANNEL_{size}", tuple(p * weight / math.fsum(weights) for weight in weights))


def _value(parameters: Parameters, name: str, least: float = 0, most: float = math.inf) -> float:
    if name not in parameters:
        raise InputError(f"The noise model needs the parameter {name}. Give it values under [grid].")
    with located(name):
        value = float(number(parameters[name]))
        if not least <= value <= most:
            raise InputError(f"The noise model takes {least:g} to {most:g}, not {value:g}.")
    return value


MODELS = {
    "uniform": NoiseModel("uniform: results flip, then measured qubits depolarize", ("p",), _uniform),
    "si1000": NoiseModel(
        "si1000: results flip, then measured qubits depolarize; only idle qubits wait; all bases alike",
        ("p",),
        _si1000,
    ),
    "biased": NoiseModel(
        "biased: uniform, with Z-type Paulis 2 * bias times as likely", ("p", "bias"), _biased
    ),
    "coherent": NoiseModel(
        "coherent: R_Z after gates and idles; resets and results flip", ("p", "theta", "twirl"), _coherent
    ),
}

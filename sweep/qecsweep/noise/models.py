"""The named noise models: what each puts after a gate, a reset, a measurement and an idle layer."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from qecsweep.inputs.values import Parameters, number
from qecsweep.noise.add_noise import (
    COLLAPSES,
    NOISELESS_TAG,
    Channel,
    Moment,
    NoiseRules,
    Qubits,
    on,
    reset_flip,
)
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, Gate, Kind
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.errors import CircuitError, InputError, located


@dataclass(frozen=True)
class _Everywhere(NoiseRules):
    after_gate: dict[int, Channel]  # by the gate's number of qubits
    on_idle: Channel
    reset: float
    result: float
    after_measurement: dict[int, Channel]
    wait: Channel | None = None  # on qubits that idle while others are measured or reset

    def result_flip(self, gate: Gate, site: Qubits) -> float:
        return self.result

    def after(self, gate: Gate, sites: list[Qubits]) -> list[Instruction]:
        size = len(sites[0])
        if gate.kind in (Kind.RESET, Kind.MEASURE_RESET):
            channel: Channel | None = reset_flip(gate, self.reset)
        elif gate.kind is Kind.MEASURE:
            channel = self.after_measurement.get(size, self.after_measurement.get(1))
        elif (channel := self.after_gate.get(size)) is None:
            raise no_rule(gate, size)
        return on(channel, [qubit for site in sites for qubit in site])

    def idle(self, moment: Moment, idle: Qubits) -> list[Instruction]:
        if not self.wait or all(operation.gate.kind not in COLLAPSES for operation in moment.operations):
            return on(self.on_idle, idle)
        waiting = (idle, _waiting_for_resets(moment, idle))
        return [each for qubits in waiting for each in on(self.on_idle, qubits) + on(self.wait, qubits)]


def _waiting_for_resets(moment: Moment, idle: Qubits) -> Qubits:
    """MR is a measurement and then a reset, and every other operation is over after the first."""
    others = [each for each in moment.operations if each.gate.kind is not Kind.MEASURE_RESET]
    if len(others) == len(moment.operations):
        return ()
    return tuple(sorted(set(idle).union(*(site for each in others for site in each.sites))))


def no_rule(gate: Gate, size: int) -> CircuitError:
    return CircuitError(
        f"The noise model has no rule for {gate.name} on {size} qubits. Write it with smaller "
        f"gates, or tag it {gate.name}[{NOISELESS_TAG}]."
    )


@dataclass(frozen=True, slots=True)
class NoiseModel:
    variant: str  # stored with the results, since other tools give the same names to other rules
    parameters: tuple[str, ...]
    rules: Callable[[Parameters], NoiseRules]


def _uniform(parameters: Parameters) -> NoiseRules:
    p = parameter(parameters, "p", most=1)
    return _everywhere(p, {size: depolarize(size, p) for size in (1, 2, 3)})


def _biased(parameters: Parameters) -> NoiseRules:
    p, bias = parameter(parameters, "p", most=1), parameter(parameters, "bias")
    return _everywhere(p, {size: _dephase(size, p, bias) for size in (1, 2, 3)})


def _si1000(parameters: Parameters) -> NoiseRules:
    p = parameter(parameters, "p", most=0.2)
    weak = depolarize(1, p / 10)
    return _Everywhere(
        after_gate={1: weak, 2: depolarize(2, p), 3: depolarize(3, p)},
        on_idle=weak,
        reset=2 * p,
        result=5 * p,
        after_measurement={size: depolarize(size, p) for size in (1, 2)},
        wait=depolarize(1, 2 * p),
    )


def _coherent(parameters: Parameters) -> NoiseRules:
    """With p alone, the rotation is the one whose twirl has probability p. With theta alone, p is 0."""
    p = parameter(parameters, "p", most=1) if "p" in parameters or "theta" not in parameters else 0.0
    theta = (
        parameter(parameters, "theta", least=-math.inf)
        if "theta" in parameters
        else 2 * math.asin(p**0.5) / math.pi
    )
    channel = over_rotation("Z", theta, is_twirled(parameters))
    return replace(_everywhere(p, dict.fromkeys((1, 2, 3), channel)), after_measurement={})


def is_twirled(parameters: Parameters) -> bool:
    if (twirl := parameters.get("twirl", False)) not in (True, False):
        raise InputError(f"twirl: {twirl!r} is not true or false.")
    return bool(twirl)


def over_rotation(axis: str, theta: float, twirl: bool) -> Channel:
    if not twirl:
        return Channel(f"R_{axis}", (theta,), tag=COHERENT_NOISE_TAG)
    chance = math.sin(math.pi * theta / 2) ** 2
    if len(axis) == 1:
        return Channel(f"{axis}_ERROR", (chance,))
    pairs = list(map("".join, itertools.product("IXYZ", repeat=2)))[1:]
    return Channel("PAULI_CHANNEL_2", tuple(chance * (pair == axis) for pair in pairs))


def _everywhere(p: float, channels: dict[int, Channel]) -> _Everywhere:
    return _Everywhere(channels, channels[1], p, p, {size: channels[size] for size in (1, 2)})


def depolarize(size: int, p: float) -> Channel:
    return Channel(f"DEPOLARIZE{size}", (p,))


def _dephase(size: int, p: float, bias: float) -> Channel:
    """A Pauli of Z and I alone is 2 * bias times as likely as any other, so a bias of 1/2 depolarizes."""
    paulis = list(itertools.product("IXYZ", repeat=size))[1:]
    weights = [2 * bias if set(pauli) <= set("IZ") else 1.0 for pauli in paulis]
    return Channel(f"PAULI_CHANNEL_{size}", tuple(p * weight / math.fsum(weights) for weight in weights))


def parameter(parameters: Parameters, name: str, least: float = 0, most: float = math.inf) -> float:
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
        "si1000: results flip, then measured qubits depolarize; only idle qubits wait, twice for MR; "
        "all bases alike",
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

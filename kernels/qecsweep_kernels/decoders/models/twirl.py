"""A Clifford stand-in for a circuit, from which Stim derives the decoder's model. It is never sampled."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import stim

from qecsweep_kernels.circuit.blocks import first_block
from qecsweep_kernels.circuit.contents import contents_of, records_appended, rotates
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, GATES, Kind, Takes
from qecsweep_kernels.circuit.leakage import RULE
from qecsweep_kernels.circuit.model import (
    Circuit,
    Instruction,
    Inverted,
    Product,
    Record,
    Target,
    rewritten,
    unrolled,
    written,
)
from qecsweep_kernels.circuit.relaxation import twirl_of
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.decoders.models.feed_forward import with_blocks_as_feedback
from qecsweep_kernels.errors import CircuitError

SMALL_ANGLE = 1 / 8  # half-turns from a Clifford gate: half a T gate
_T_GATES = {"T": 1, "TPP": 1, "T_DAG": -1, "TPP_DAG": -1}
_CASES = {"DEPOLARIZE1": 3, "DEPOLARIZE2": 15}
# Stim factors a channel into independent errors by way of 1 - p, which loses digits, and below 1e-16 all.
_FAINT = 1e-9
_UNKNOWN_ESCAPE = re.compile(r"\\(?![rnBC])")


def clifford_proxy(circuit: Circuit, keeps_tags: bool = False) -> stim.Circuit:
    return stim.Circuit(format_circuit(stand_in(circuit, keeps_tags)))


def stand_in(circuit: Circuit, keeps_tags: bool = False) -> Circuit:
    """Raises CircuitError at a gate that is far from every Clifford gate."""
    if first_block(circuit):
        circuit = with_blocks_as_feedback(circuit, any(map(eighth_turns, written(circuit))))
    proxy = rewritten(renumbered(circuit), partial(_for_stim, keeps_tags=keeps_tags))
    if any(map(_is_faint, written(proxy))):
        proxy = rewritten(proxy, partial(_with_exact_cases, spare=max(contents_of(proxy).qubits) + 1))
    if any(instruction.name == "READOUT_NOISE" for instruction in written(proxy)):
        return tuple(_readout_noise_as_records(proxy))
    return proxy


def _for_stim(instruction: Instruction, keeps_tags: bool) -> Iterator[Instruction]:
    instruction = twirl_of(instruction)
    name = instruction.name
    # Stim reads a backslash in a tag as an escape, and refuses those that it does not know.
    tag = _UNKNOWN_ESCAPE.sub(r"\\B", instruction.tag) if keeps_tags else ""
    if turns := eighth_turns(instruction):
        yield from (Instruction("SPP" if turns > 0 else "SPP_DAG", (), (a,)) for a in _axes(instruction))
    elif GATES[name].kind is Kind.NON_CLIFFORD:
        yield from _twirled(instruction)
    elif name in ("DEPOLARIZE3", "PAULI_CHANNEL_3"):
        yield from (replace(case, tag=tag) for case in _three_qubit_channel(instruction))
    elif name in _CASES and instruction.args[0] > _CASES[name] / (_CASES[name] + 1):
        # No independent errors add up to more than full mixing, so Stim wants the cases spelled out.
        chances = (instruction.args[0] / _CASES[name],) * _CASES[name]
        yield replace(instruction, name=f"PAULI_CHANNEL_{name[-1]}", args=chances, tag=tag)
    elif name == "HERALDED_ERASE2":
        # Once the heralds are known, the two qubits' errors are independent.
        yield replace(instruction, name="HERALDED_ERASE", tag=tag)
    elif name == "R":  # a gadget's reset may name the record that noise flips
        yield replace(
            instruction, targets=tuple(t for t in instruction.targets if isinstance(t, int)), tag=tag
        )
    elif name not in ("EXP_VAL", RULE):
        yield replace(instruction, name="DETECTOR" if name == "DISCARD" else name, tag=tag)


def _is_faint(channel: Instruction) -> bool:
    return channel.name in (*_CASES, "PAULI_CHANNEL_1") and 0 < max(channel.args) < _FAINT


def _with_exact_cases(channel: Instruction, spare: int) -> list[Instruction]:
    """PAULI_CHANNEL_2 is the one channel whose cases Stim both takes as they are and splits into edges."""
    if not _is_faint(channel):
        return [channel]
    cases = _CASES.get(channel.name)
    chances = (channel.args[0] / cases,) * cases if cases else channel.args
    targets = channel.targets
    if len(chances) == 3:
        chances, targets = chances + (0.0,) * 12, tuple(t for qubit in targets for t in (spare, qubit))
    return [replace(channel, name="PAULI_CHANNEL_2", args=chances, targets=targets)]


def renumbered(circuit: Circuit) -> Circuit:
    """Stim's time and memory follow the highest index."""
    qubits = contents_of(circuit).qubits
    if max(qubits, default=0) < 4 * len(qubits):
        return circuit
    index = {qubit: place for place, qubit in enumerate(qubits)}

    def moved(target: Target) -> Target:
        if isinstance(target, Product):
            return replace(target, factors=tuple((index[qubit], letter) for qubit, letter in target.factors))
        if isinstance(target, Inverted):
            return Inverted(index[target.qubit])
        return index[target] if isinstance(target, int) else target

    return rewritten(
        circuit,
        lambda i: [i if GATES[i.name].takes is Takes.BITS else replace(i, targets=(*map(moved, i.targets),))],
    )


def eighth_turns(gate: Instruction) -> int:
    """1 for a T gate about any axis, -1 for its inverse, and otherwise 0. S stands in for T."""
    if gate.name in _T_GATES:
        return _T_GATES[gate.name]
    is_rotation = rotates(gate) and len(gate.args) == 1 and gate.tag != COHERENT_NOISE_TAG
    return {0.25: 1, 1.75: -1}.get(gate.args[0] % 2, 0) if is_rotation else 0


def _twirled(gate: Instruction) -> Iterator[Instruction]:
    if not gate.targets:
        return
    if not gate.args:
        raise _cannot_twirl(gate)
    if gate.name == "U3":
        yield from _twirled_u3(gate)
        return
    (angle,) = gate.args
    quarter_turns = 0 if gate.tag == COHERENT_NOISE_TAG else round(2 * angle)
    residue = angle - quarter_turns / 2
    if abs(residue) > SMALL_ANGLE and gate.tag != COHERENT_NOISE_TAG:
        raise _cannot_twirl(gate)
    for axis in _axes(gate):
        yield from [Instruction("SPP", (), (axis,))] * (quarter_turns % 4)
        if residue:
            yield Instruction("E", (_flip_probability(residue),), (axis,))


def _twirled_u3(gate: Instruction) -> Iterator[Instruction]:
    """Near the identity its three angles need not be small. Elsewhere each is twirled on its own."""
    theta, phi, lam = gate.args
    tilt, turn, skew = map(_flip_probability, (theta, phi + lam, phi - lam))
    channel = (tilt * skew, tilt * (1 - skew), (1 - tilt) * turn)
    if gate.tag == COHERENT_NOISE_TAG or sum(channel) <= _flip_probability(SMALL_ANGLE):
        yield Instruction("PAULI_CHANNEL_1", channel, gate.targets)
        return
    for target, (name, angle) in product(gate.targets, (("R_Z", lam), ("R_Y", theta), ("R_Z", phi))):
        yield from _twirled(replace(gate, name=name, args=(angle,), targets=(target,)))


def _flip_probability(half_turns: float) -> float:
    return math.sin(math.pi * half_turns / 2) ** 2


def _axes(rotation: Instruction) -> list[Product]:
    if GATES[rotation.name].takes is Takes.PRODUCTS:
        return [target for target in rotation.targets if isinstance(target, Product) and target.factors]
    letter = GATES[rotation.name].basis
    return [Product(tuple((qubit, letter) for qubit in group)) for group in _qubit_groups(rotation)]


def _qubit_groups(instruction: Instruction) -> list[list[int]]:
    qubits = [target for target in instruction.targets if isinstance(target, int)]
    arity = GATES[instruction.name].arity
    return [qubits[start : start + arity] for start in range(0, len(qubits), arity)]


def _cannot_twirl(gate: Instruction) -> CircuitError:
    what = f"{gate.name}({gate.args[0]:g})" if gate.args else gate.name
    hint = f" If it is noise, write {gate.name}[{COHERENT_NOISE_TAG}]." if gate.args else ""
    return CircuitError(
        f"{what} is more than {SMALL_ANGLE} half-turns from a Clifford gate, so no error model follows from "
        f"the circuit. Give decoder_model, a Clifford circuit or a .dem with the same detectors.{hint}",
        gate.line,
    )


def _three_qubit_channel(channel: Instruction) -> Iterator[Instruction]:
    """Its exclusive cases count as independent, as Stim approximates other channels."""
    chances = channel.args if channel.name == "PAULI_CHANNEL_3" else (channel.args[0] / 63,) * 63
    cases = list(zip(list(product("IXYZ", repeat=3))[1:], chances, strict=True))
    for group, (letters, chance) in product(_qubit_groups(channel), cases):
        factors = tuple(
            (qubit, letter) for qubit, letter in zip(group, letters, strict=True) if letter != "I"
        )
        yield Instruction("E", (chance,), (Product(factors),))


def _readout_noise_as_records(circuit: Circuit) -> Iterator[Instruction]:
    """Each flip becomes a noisy record, which later lines read along with the record that it flips."""
    parts: list[list[int]] = []  # per record of the circuit, the new records whose XOR it is
    total = 0

    def spread(target: Target) -> list[Target]:
        if isinstance(target, Record):
            return [Record(total - part) for part in parts[-target.lookback]]
        return [target]

    for instruction in unrolled(circuit):
        targets = instruction.targets
        if instruction.name == "READOUT_NOISE":
            for record in (target for target in targets if isinstance(target, Record)):
                parts[-record.lookback].append(total)
                total += 1
                yield Instruction("MPAD", instruction.args, (0,))
            continue
        arity = GATES[instruction.name].arity
        groups = (map(spread, targets[start : start + arity]) for start in range(0, len(targets), arity))
        yield replace(instruction, targets=tuple(t for g in groups for case in product(*g) for t in case))
        for _ in range(records_appended(instruction)):
            parts.append([total])
            total += 1

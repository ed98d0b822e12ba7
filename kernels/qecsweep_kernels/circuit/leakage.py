"""Leakage and loss as a circuit writes them, in our spelling or in other simulators' tags.

The rules stand in the circuit, as lines such as `LEAKAGE_RULE[spread](0.1)`, so whatever identifies, stores
or prints a circuit has them too.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from qecsweep_kernels.circuit.arguments import DECIMAL, check_arguments
from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.errors import CircuitError

RULE = "LEAKAGE_RULE"
HERALDS = ("HERALD_LEAKAGE_EVENT", "HERALD_LOSS_EVENT")
LEAKAGE_NAMES = frozenset({"LEAKAGE", "LOSS", "RELAX", "RL", *HERALDS})
_WORD_TAG = re.compile(r"(leak|leakage)|(?:atom_)?loss", re.IGNORECASE)
_COMMAND = re.compile(
    r"LEAKAGE_(?:TRANSITION_[12Z]|CONTROLLED_ERROR|PROJECTION_Z|MEASUREMENT|SWAP)|CONDITIONED_ON\w*"
    r"|leaky(?=<)|correlated_loss"
)
_TRANSITION = re.compile(rf"\(\s*({DECIMAL})\s*,\s*(?:U\s*(-->|<->)\s*2|2\s*(-->|<->)\s*U)\s*\)")
_WAYS_OUT = {
    "LEAKAGE_TRANSITION_1": "Only U-->2 and 2-->U are read, on I or I_ERROR, and may sum to at most 1.",
    "LEAKAGE_CONTROLLED_ERROR": "Remove it, and set leaked_partner under [leakage].",
    "LEAKAGE_TRANSITION_2": "Remove it, and set spread under [leakage].",
    "LEAKAGE_PROJECTION_Z": "Remove the tag, and set leaked_readout under [leakage].",
    "LEAKAGE_MEASUREMENT": "Write HERALD_LEAKAGE_EVENT.",
}

Paulis = tuple[float, float, float]  # the chances of X, Y and Z
DEPOLARIZE: Paulis = (0.25, 0.25, 0.25)
SKIP: Paulis = (0.0, 0.0, 0.0)


@dataclass(frozen=True, slots=True)
class LeakageRules:
    """Each number is a probability. A gate on a qubit that is out is skipped, and its partner gets Paulis."""

    leaked_partner: Paulis = DEPOLARIZE
    lost_partner: Paulis = SKIP
    spread: float = 0  # that the working partner of a leaked qubit leaks too
    seepage: float = 0  # that a leaked qubit returns, at each TICK
    leaked_return: float = 0.5  # that it returns as |1>, by seepage, RELAX or RL
    leaked_readout: float = 0.5  # of reading 1
    lost_readout: float = 0.5
    reset_restores: float = 1  # a leaked qubit
    reset_reloads: float = 1  # a lost one
    leakage_herald: float = 0  # that a readout is heralded
    loss_herald: float = 1
    false_herald: float = 0


RULE_NAMES = tuple(field.name for field in fields(LeakageRules))


def has_leakage(circuit: Circuit) -> bool:
    return any(instruction.name in LEAKAGE_NAMES for instruction in written(circuit))


def check_rule(name: str, args: tuple[float, ...]) -> None:
    if name not in RULE_NAMES:
        raise CircuitError(f"there is no leakage rule {name[:40]!r}. Choose from {', '.join(RULE_NAMES)}.")
    if name.endswith("partner"):
        if len(args) != 3 or min(args) < 0 or sum(args) > 1 + 1e-12:
            raise CircuitError(f"{name} takes the probabilities of X, Y and Z, which sum to at most 1.")
    elif len(args) != 1 or not 0 <= args[0] <= 1:
        raise CircuitError(f"{name} takes one probability from 0 to 1, not {', '.join(map(repr, args))}.")


def rules_of(circuit: Circuit) -> LeakageRules:
    """Wherever a rule stands, it holds for the whole circuit."""
    found: dict[str, tuple[float, ...]] = {}
    for rule in written(circuit):
        if rule.name == RULE and found.setdefault(rule.tag, rule.args) != rule.args:
            raise CircuitError(f"the rule {rule.tag} already has another value. Give it once.", rule.line)
    return _rules(found)


def with_rules(circuit: Circuit, given: Mapping[str, tuple[float, ...]]) -> Circuit:
    """They replace the circuit's own. Defaults are left out, so that stating one changes no point's id.

    A caller who gives rules means leakage, so tags such as I_ERROR[loss] are read from here on.
    """
    circuit = rewritten(circuit, lambda i: [] if i.name == RULE and i.tag in given else [_by_word(i)])
    if not has_leakage(circuit):
        return circuit
    for name, args in given.items():
        check_rule(name, args)
    changed = [name for name in RULE_NAMES if name in given and _rules({name: given[name]}) != LeakageRules()]
    return (*(Instruction(RULE, given[name], tag=name) for name in changed), *circuit)


def count_heralds(circuit: Circuit, num_measurements: int) -> int:
    """If any readout can be heralded, each record has a herald. They follow the circuit's own detectors."""
    names, rules = {instruction.name for instruction in written(circuit)}, rules_of(circuit)
    fires = ("LOSS" in names) * rules.loss_herald + ("LEAKAGE" in names) * rules.leakage_herald
    return num_measurements if names & LEAKAGE_NAMES and fires + rules.false_herald else 0


def without_leakage(instruction: Instruction) -> Instruction:
    """What it is in a shot where no qubit leaves."""
    if instruction.name in HERALDS:
        return Instruction("MPAD", (), (0,) * len(instruction.targets), line=instruction.line)
    if instruction.name in LEAKAGE_NAMES or instruction.name == RULE:
        return Instruction("I", (), instruction.targets, line=instruction.line)
    return instruction


def resolve_leakage_tag(instruction: Instruction) -> list[Instruction]:
    """Another simulator's leakage is read where it can be sampled exactly, and otherwise refused."""
    if not (command := _COMMAND.match(instruction.tag)):
        return [instruction]
    rest = instruction.tag[command.end() :].lstrip(": ")
    is_plain = instruction.name in ("I", "I_ERROR") and not _TRANSITION.sub("", rest).strip()
    if command[0] == "LEAKAGE_TRANSITION_1" and is_plain:
        transitions = _TRANSITION.findall(rest)
        leaks = sum(float(chance) for chance, up, down in transitions if up or down == "<->")
        returns = sum(float(chance) for chance, up, down in transitions if down or up == "<->")
        if leaks + returns <= 1:
            # Both act at once there. Here, a qubit that has just returned may leak again.
            chances = {"RELAX": returns and min(1.0, returns / (1 - leaks)), "LEAKAGE": leaks}
            for name, chance in chances.items():
                check_arguments(GATES[name], (chance,))
            return [
                replace(instruction, name=name, args=(float(chance),), tag="")
                for name, chance in chances.items()
                if chance or name == "LEAKAGE"
            ]
    way_out = _WAYS_OUT.get(command[0], "Write it with LEAKAGE, LOSS and RELAX, or remove the tag.")
    raise CircuitError(f"{instruction.name}[{command[0]}] is leakage that cannot be sampled here. {way_out}")


def _rules(values: Mapping[str, tuple[float, ...]]) -> LeakageRules:
    return LeakageRules(**{name: args if len(args) > 1 else args[0] for name, args in values.items()})  # type: ignore[arg-type]


def _by_word(instruction: Instruction) -> Instruction:
    word = (
        instruction.name == "I_ERROR" and len(instruction.args) == 1 and _WORD_TAG.fullmatch(instruction.tag)
    )
    return replace(instruction, name="LEAKAGE" if word[1] else "LOSS", tag="") if word else instruction

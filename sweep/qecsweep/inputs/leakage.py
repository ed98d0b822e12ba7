"""The [leakage] table, or a Sampler's `leakage`, as people write it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qecsweep.inputs import values
from qecsweep.inputs.expression import Expression
from qecsweep_kernels.circuit.leakage import DEPOLARIZE, RULE_NAMES, SKIP, check_rule, has_leakage, with_rules
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.errors import InputError, located, suggestion

_PARTNER_WORDS = {"depolarize": DEPOLARIZE, "skip": SKIP}


@dataclass(frozen=True)
class LeakageTable:
    entries: Mapping[str, tuple[float | Expression, ...]]

    @classmethod
    def of(cls, table: Any) -> "LeakageTable":
        if not isinstance(table, Mapping):
            raise InputError("This is a table, or from Python a dict, with keys such as spread and seepage.")
        entries = {}
        for name, value in table.items():
            if name not in RULE_NAMES:
                raise InputError(f"There is no key {name!r}. {suggestion(name, RULE_NAMES)}")
            with located(name):
                entries[name] = _entry(name, value)
        return cls(entries)

    @property
    def names(self) -> set[str]:
        """The parameters that it reads."""
        parts = (part for entry in self.entries.values() for part in entry)
        return {name for part in parts if isinstance(part, Expression) for name in part.names}

    def applied(self, circuit: Circuit, parameters: values.Parameters, must_act: bool = True) -> Circuit:
        rules = {}
        with located("leakage"):
            for name, entry in self.entries.items():
                with located(name):
                    rules[name] = tuple(_chance(part, parameters) for part in entry)
                check_rule(name, rules[name])
            circuit = with_rules(circuit, rules)
            if must_act and not has_leakage(circuit):
                raise InputError(
                    "It changes nothing, as the circuit has no LEAKAGE or LOSS. Add one, or remove it."
                )
        return circuit


def _entry(name: str, value: Any) -> tuple[float | Expression, ...]:
    if not name.endswith("partner"):
        return (0.5 if name.endswith("readout") and value == "random" else _part(value),)
    if isinstance(value, str) and value.lower() in _PARTNER_WORDS:
        return _PARTNER_WORDS[value.lower()]
    if not isinstance(value, list) or len(value) != 3:
        raise InputError('Write "depolarize", "skip", or the probabilities of X, Y and Z, as in [0, 0, 0.5].')
    return tuple(map(_part, value))


def _part(value: Any) -> float | Expression:
    return Expression(value) if isinstance(value, str) else _chance(value, {})


def _chance(part: Any, parameters: values.Parameters) -> float:
    value = part(parameters) if isinstance(part, Expression) else part
    return float(value if isinstance(value, bool) else values.number(value)) + 0.0

"""An absent qubit's flips as blinks, which last only from one flip to the next.

Each flip is a fair coin, so the first flip and the products of neighbouring flips are the same faults. But a
decoder takes faults as independent, and then the choice matters. As lasting flips, a lost qubit makes a
likely data error in every later round, and chains of those flip observables. As blinks, it makes one data
error and then wrong results of its checks.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import product

Targets = frozenset[str]

_EDGE = re.compile(r"(?:\)|\^) (D\d+(?: D\d+)?(?: L\d+)*)(?= \^|$)", re.MULTILINE)
_HYPEREDGE = re.compile(r"D\d+ D\d+ D")


class Blinks:
    def __init__(self, symptoms: Mapping[int, str], model: str, is_split: bool) -> None:
        """If the text `model` was to be split into edges, and could be, a blink is one or two of them."""
        self._symptoms = symptoms
        self._edges: dict[Targets, Targets] | None = None
        if is_split and not _HYPEREDGE.search(model):
            edges = map(_targets, dict.fromkeys(_EDGE.findall(model)))
            self._edges = {_detectors(edge): edge for edge in edges}

    def between(self, earlier: int, probe: int) -> str | None:
        """The targets of both probes together, or None if they cannot be split."""
        first, second = (_targets(self._symptoms.get(index, "")) for index in (earlier, probe))
        both = first ^ second
        if self._edges is None or not both or self._edges.get(_detectors(both)) == both:
            return _text(both)
        for ends in product(sorted(_detectors(first)), sorted(_detectors(second))):
            edge = self._edges.get(frozenset(ends))
            if edge and self._edges.get(_detectors(both ^ edge)) == both ^ edge:
                return f"{_text(edge)} ^ {_text(both ^ edge)}"
        return None


def _targets(text: str) -> Targets:
    targets = Targets()
    for part in text.split(" ^ "):
        targets ^= Targets(part.split())
    return targets


def _detectors(targets: Targets) -> Targets:
    return Targets(target for target in targets if target[0] == "D")


def _text(targets: Iterable[str]) -> str:
    return " ".join(sorted(targets, key=lambda target: (target[0], int(target[1:]))))

"""Checks on a sweep before any shot is sampled.

Building every point of a large grid would delay its start by minutes. Faults show at the edges, so these
checks build the points at which a parameter or a placeholder is least or greatest.
"""

import itertools
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

from qecsweep.config.grid import with_inputs
from qecsweep.config.recipe import Recipe
from qecsweep.points.outputs import OutputWatch, compile_point
from qecsweep.points.point import Label, Point
from qecsweep_actors.local.decoder_trial import DecoderTrials
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.circuit.once import answers_about
from qecsweep_kernels.errors import InputError, located, suggestion
from qecsweep_kernels.estimators.scoring.cautions import circuit_warnings
from qecsweep_kernels.sampler.compiler.sharing import shape_of

COMPILE_SECONDS = 3.0  # past this, further points are left to the workers, which report the same errors
MAX_TRIED = 12  # values of one parameter
_KEPT_INSTRUCTIONS = 10**6  # 150 to 300 MB

Item = TypeVar("Item")


class Lookahead(NamedTuple):
    """Lets other processes work ahead of the checks."""

    announce: Callable[[Point], None] = lambda _: None  # each point that is to be tried
    meanwhile: Callable[[], None] = lambda: None  # what to do after that, before the first is tried


class BuiltPoints:
    """Those that the checks have built and the run has yet to take, as far as memory allows."""

    def __init__(self) -> None:
        self._points: dict[int, tuple[Point, dict[str, Any]]] = {}  # with its answers, by its label's id
        self._room = _KEPT_INSTRUCTIONS

    def keep(self, label: Label, point: Point) -> None:
        self._room -= sum(1 for _ in written(point.task.circuit))
        if self._room >= 0:
            self._points[id(label)] = point, answers_about(point.task.circuit)

    def peek(self, label: Label) -> Point | None:
        if id(label) not in self._points:
            return None
        point, answers = self._points[id(label)]
        answers_about(point.task.circuit).update(answers)
        return point

    def take(self, label: Label) -> Point | None:
        point = self.peek(label)
        self._points.pop(id(label), None)
        return point


def preflight(
    recipe: Recipe,
    labels: Sequence[Label],
    watch: OutputWatch,
    built: BuiltPoints,
    lookahead: Lookahead,
) -> None:
    circuits: dict[Hashable, str] = {}  # the first of each kind
    verdicts: dict[int, bool] = {}  # by the id of a label

    def is_tried(point: Point) -> bool:
        """Files that differ only in their probabilities are like a grid of p, and one stands for all."""
        label = point.label
        if id(label) not in verdicts:
            verdicts[id(label)] = circuits.setdefault(_kind(point), label.circuit) == label.circuit
        return verdicts[id(label)]

    def announce_if_tried(label: Label) -> None:
        if (point := built.peek(label)) and is_tried(point):
            lookahead.announce(point)

    edges = check_edges(recipe, labels, watch, built, announce_if_tried)
    lookahead.meanwhile()
    with closing(DecoderTrials()) as trials:
        deadline = math.inf
        for label in edges:
            if time.monotonic() >= deadline:
                break
            if is_tried(point := built.peek(label) or recipe.point(label)):
                compile_point(point, watch, trials)
            deadline = min(deadline, time.monotonic() + COMPILE_SECONDS)  # the first also pays for imports
    for message in watch.warnings:
        warnings.warn(message, stacklevel=2)


def _kind(point: Point) -> Hashable:
    task, model = point.task, point.decoder.model
    return shape_of(task.circuit), replace(task, circuit=()), point.label.decoder, model


def check_edges(
    recipe: Recipe,
    labels: Sequence[Label],
    watch: OutputWatch,
    built: BuiltPoints | None = None,
    on_edge: Callable[[Label], None] = lambda _: None,
) -> list[Label]:
    """Build the points at the edges of the grid, and give their labels, each circuit's first in front."""
    found = []

    def built_id(label: Label) -> str:
        point = recipe.point(label)
        watch.add(label, circuit_warnings(point.task))
        if built:
            built.keep(label, point)
        return point.point_id

    for _, group in itertools.groupby(labels, key=lambda label: label.circuit):
        own = list(group)
        point_id = cache(lambda index, own=own: built_id(own[index]))
        edges = _edges(recipe, own)
        for index in edges:
            point_id(index)
            on_edge(own[index])
        with located(own[0].circuit):
            _refuse_unread(recipe, [own[index] for index in edges])
        for name in recipe.config.grid:
            if not _has_effect(name, recipe, own, point_id):
                raise InputError(
                    f"{own[0].circuit}: The parameter {name!r} changes nothing: its values give the same "
                    "circuit and settings. Make the circuit depend on it, or remove it."
                )
        found.append([own[index] for index in edges])
    return [label for turn in itertools.zip_longest(*found) for label in turn if label]


def _edges(recipe: Recipe, labels: Sequence[Label]) -> list[int]:
    first_with: dict[str, dict[Any, int]] = defaultdict(dict)
    for index, label in enumerate(labels):
        for name, value in _quantities(recipe, label).items():
            first_with[name].setdefault(value, index)
    chosen = [0, len(labels) - 1]
    for first in first_with.values():
        values = sorted(first)
        # A generator may refuse any one distance or basis, but hardly one strength between two others.
        tried = spread(values, 2 if isinstance(values[0], float) else MAX_TRIED)
        chosen += [first[value] for value in tried]
    return sorted(set(chosen))


def _quantities(recipe: Recipe, label: Label) -> Mapping[str, Any]:
    quantities = {**label.parameters, "decoder": label.decoder}
    origin = recipe.texts[label.circuit]
    if origin.arguments(label.parameters):
        return quantities  # to see its placeholders would take a call of the generator
    with located(label):
        placeholders = origin.template(label.parameters)[0].values(label.parameters)
    return quantities | {f"{{{text}}}": value for text, value in placeholders.items()}


def _refuse_unread(recipe: Recipe, labels: Sequence[Label]) -> None:
    config = recipe.config
    read = with_inputs(config, config.skip.names if config.skip else ())
    read = read.union(*map(recipe.names_read, labels))
    for name in (name for name in [*config.derive, *config.grid] if name not in read):
        unset = sorted({*read, *recipe.texts[labels[0].circuit].accepted} - {*labels[0].parameters, "pi"})
        if name == "p":
            hint = "Write {p} in the circuit, or give rescale_from or model under [noise]."
        else:
            hint = suggestion(name, unset) if unset else f"Write {{{name}}} in the circuit, or remove it."
        raise InputError(f"The parameter {name!r} changes nothing. {hint}")


def _has_effect(name: str, recipe: Recipe, labels: Sequence[Label], point_id: Callable[[int], str]) -> bool:
    lines = [line for line in _lines_along(name, recipe, labels) if len(line) > 1]
    return not lines or any(
        point_id(index) != point_id(line[0])
        for line in spread(lines, MAX_TRIED)
        for index in reversed(spread(line, MAX_TRIED))
    )


def _lines_along(name: str, recipe: Recipe, labels: Sequence[Label]) -> Iterator[list[int]]:
    """Groups of labels that differ in this parameter alone, and in what is derived from it."""
    others = [other for other in recipe.config.grid if other != name]
    lines = defaultdict(list)
    for index, label in enumerate(labels):
        lines[label.decoder, *(label.parameters[other] for other in others)].append(index)
    yield from lines.values()


def spread(items: Sequence[Item], count: int) -> Sequence[Item]:
    """At most so many, evenly spaced, with the first and the last."""
    if len(items) <= count:
        return items
    return [items[step * (len(items) - 1) // (count - 1)] for step in range(count)]

"""A decoder's error model: derived from a circuit or read from text, mended, and made only when asked for."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import numpy as np
import stim
from numpy.typing import NDArray

from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.size import check_unrolled
from qecsweep_kernels.circuit.text import circuit_digest, format_circuit
from qecsweep_kernels.decoders.models import repairs
from qecsweep_kernels.decoders.models.edges import Edges, edges_of, odd_chances
from qecsweep_kernels.decoders.models.heralds import is_lone, leakage_heralds, model_heralds
from qecsweep_kernels.decoders.models.leaky import leaky_model
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.refusals import check_graphlike, naming_random_outputs
from qecsweep_kernels.decoders.models.sharing import SharedModel, shared_model
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices, error_table
from qecsweep_kernels.decoders.models.text import parse_model
from qecsweep_kernels.decoders.models.transversal import graphs_by_observable
from qecsweep_kernels.decoders.models.twirl import clifford_proxy, stand_in
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware.shelf import current_shelf, key_of
from qecsweep_kernels.shots.bits import from_words

# edges: every part has at most two detectors, parallel parts agree on the observables, and nothing is tagged.
# decomposed: split into such parts if all errors can be, as sinter gives it.
# whole: never split.
# heralded: whole, and as for edges the errors of leakage and loss are parts beside their heralds.
Form = Literal["edges", "decomposed", "whole", "heralded"]
HERALDING_FORMS = ("edges", "heralded")
_SPLIT_FORMS = ("edges", "decomposed")
_FINDINGS = (
    "unmended",
    "unmerged",
    "_final",
    "is_herald",
    "likely_errors",
    "num_detectors",
    "num_observables",
)
Repair = Callable[[stim.DetectorErrorModel, Indices], stim.DetectorErrorModel]


@dataclass(frozen=True, eq=False)
class ListedModel:
    """A model that is given as its table. Most decoders read only that, and never need its text."""

    table: ErrorTable
    num_observables: int

    @property
    def num_detectors(self) -> int:
        return int(self.table.detectors.max(initial=-1)) + 1

    @property
    def edges(self) -> Edges:
        return edges_of(self.table, self.num_observables)

    def dem(self) -> stim.DetectorErrorModel:
        declared = [f"logical_observable L{index}" for index in range(self.num_observables)]
        return parse_model("\n".join([*self.table.lines(), *declared]))


@dataclass(frozen=True, eq=False)
class Draft:
    """A model at one step of its mending. With `shared`, Stim's own object is made only on demand."""

    make: Callable[[], stim.DetectorErrorModel]
    shared: SharedModel | ListedModel | None = None

    @classmethod
    def of(cls, dem: stim.DetectorErrorModel) -> "Draft":
        return cls(partial(_itself, dem))

    def __getstate__(self) -> dict[str, Any]:
        """Most decoders read only the table, so what gives Stim's object stays packed until it is needed."""
        found: dict[str, Any] = {name: vars(self)[name] for name in ("table", "edges") if name in vars(self)}
        make = partial(_unpacked, pickle.dumps(self.make))
        return {
            "make": make,
            "shared": self.shared,
        } | ({} if self.shared else found)

    @cached_property
    def dem(self) -> stim.DetectorErrorModel:
        return self.make()

    @cached_property
    def table(self) -> ErrorTable:
        return self.shared.table if self.shared else error_table(self.dem)

    @cached_property
    def edges(self) -> Edges:
        return self.shared.edges if self.shared else edges_of(self.table, self.dem.num_observables)

    @property
    def sizes(self) -> SharedModel | ListedModel | stim.DetectorErrorModel:
        return self.shared or self.dem

    def mended(self, repair: Repair, errors: Indices) -> "Draft":
        return Draft.of(repair(self.dem, errors)) if len(errors) else self


@dataclass(frozen=True, eq=False)
class ErrorModel:
    source: Circuit | str | ListedModel  # a bound circuit, the text of a .dem, or a table
    form: Form
    undoes_likely_errors: bool = False  # each of the `likely_errors` is replaced by the one that undoes it
    is_blind: bool = False  # no fault of leakage or loss is tied to its herald, whatever the form
    known_heralds: tuple[int, ...] | None = (
        None  # of a piece of a model, in which the signs of them may be cut
    )
    herald_horizon: int | None = None  # in records: no fault of leakage or loss is tied to a farther herald
    only_edges: bool = False  # its decoder never asks which edges one error has, so the table need not tell

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def use_shelf(self) -> None:
        """Takes what every decoder asks for from the run's other processes, or finds it for them."""
        if (
            (shelf := current_shelf()) is None
            or "_final" in vars(self)
            or isinstance(self.source, ListedModel)
        ):
            return

        def findings() -> dict[str, Any]:
            _ = self.table
            return {name: getattr(self, name) for name in _FINDINGS + ("ambiguity",) * (self.form == "edges")}

        source = self.source if isinstance(self.source, str) else circuit_digest(self.source)
        key = key_of("model", source, *(getattr(self, f.name) for f in fields(self) if f.name != "source"))
        with suppress(InputError):  # it is raised again where there is more to say about it
            vars(self).update(shelf.fetch(key, findings))

    def in_form(self, form: Form) -> "ErrorModel":
        if form != self.form and self.known_heralds is not None:
            return replace(self, form=form)
        return self if form == self.form else error_model(self.source, form, self.undoes_likely_errors)

    @cached_property
    def blind(self) -> "ErrorModel":
        """For a decoder that ignores heralds. Faults tied to them would mislead it more than none."""
        return replace(self, is_blind=True) if self.ties_to_heralds and self.leakage_heralds else self

    @cached_property
    def for_matching(self) -> "ErrorModel":
        """Itself, unless its edges need a graph for each observable, as those of transversal gates do."""
        if self.form != "edges" or self.unmended.table.part_sizes.max(initial=0) <= 2 or self.is_herald.any():
            return self
        text = graphs_by_observable(self.in_form("whole").merged_errors)
        return self if text is None else ErrorModel(text, "edges")

    @property
    def _circuit(self) -> Circuit | None:
        return None if isinstance(self.source, str | ListedModel) else self.source

    @property
    def ties_to_heralds(self) -> bool:
        return self.form in HERALDING_FORMS and not self.is_blind

    @property
    def dem(self) -> stim.DetectorErrorModel:
        """Shared, so copy it before giving it to others' code."""
        return self._final.dem

    @property
    def table(self) -> ErrorTable:
        return self._final.table

    @property
    def edges(self) -> Edges:
        return self._final.edges

    @cached_property
    def listed_errors(self) -> ErrorMatrix:
        return ErrorMatrix.of_table(self.table, self.num_detectors, self.num_observables)

    @cached_property
    def merged_errors(self) -> ErrorMatrix:
        """The distinct errors that a decoder of this form chooses from: edges, or whole errors."""
        if self.form != "edges":
            return self.listed_errors.merged()
        table, edges = self.table, self.edges
        parts = np.flatnonzero(edges.edge_of_part >= 0)
        chances = odd_chances(
            edges.edge_of_part[parts], table.probabilities[table.error_of_part[parts]], len(edges)
        )
        flips = from_words(edges.flips, self.num_observables, False, np)
        return ErrorMatrix.of_edges(edges.ends, flips, chances, self.num_detectors)

    @cached_property
    def num_detectors(self) -> int:
        return int(self.unmended.sizes.num_detectors)

    @cached_property
    def num_observables(self) -> int:
        return int(self.unmended.sizes.num_observables)

    @property
    def is_noiseless(self) -> bool:
        return not self.unmended.table.probabilities.any()

    @cached_property
    def is_herald(self) -> NDArray[np.bool_]:
        """By detector."""
        if self.known_heralds is not None:
            return np.isin(np.arange(self.num_detectors), self.known_heralds)
        if isinstance(self.unmended.shared, SharedModel):
            return self.unmended.shared.is_herald
        found = model_heralds(self.unmended.table, self.num_detectors, self.num_observables)
        found[self.leakage_heralds] = True
        return found

    @cached_property
    def leakage_heralds(self) -> list[int]:
        return [] if self._circuit is None else leakage_heralds(self._circuit)

    @cached_property
    def likely_errors(self) -> Indices:
        """Those likelier than 1/2, but for a herald's, whose chances count only against each other."""
        table = self.unmended.table
        likely = np.flatnonzero(table.probabilities > 0.5)
        return np.setdiff1d(likely, table.errors_flipping(self.is_herald)) if len(likely) else likely

    @cached_property
    def unmended(self) -> Draft:
        if isinstance(self.source, ListedModel):
            return Draft(self.source.dem, self.source)
        if isinstance(self.source, str):
            given = parse_model(self.source)
            return Draft.of(given.without_tags() if self.form == "edges" else given)
        check_unrolled(self.source)
        with naming_random_outputs(self.source):
            if has_leakage(self.source):
                derive = partial(_derived, form=self.form)
                is_split = self.form in _SPLIT_FORMS
                dem = leaky_model(self.source, derive, is_split, self.ties_to_heralds, self.herald_horizon)
                return Draft.of(dem.without_tags() if self.form == "edges" else dem)
            if self.form != "edges":
                return Draft.of(_derived(clifford_proxy(self.source, keeps_tags=True), self.form))
            proxy = stand_in(self.source)
            shared = shared_model(proxy, _as_edges, self.only_edges)
            return Draft(partial(_as_edges, proxy), shared) if shared else Draft.of(_as_edges(proxy))

    @cached_property
    def unmerged(self) -> Draft:
        """Mended in all but its parallel edges. The splits in a user's own model are theirs to choose."""
        now = self.unmended
        if self.form == "edges":
            if (
                self.is_herald.any()
                and (is_tangled := self.is_herald & ~is_lone(now.table, self.num_detectors)).any()
            ):
                apart = partial(repairs.with_heralds_apart, is_herald=self.is_herald)
                now = now.mended(apart, now.table.errors_flipping(is_tangled))
            check_graphlike(now.table, self._circuit)
            now = now.mended(repairs.without_unseen_parts, repairs.with_unseen_parts(now.table))
        if self.form in _SPLIT_FORMS and self._circuit is not None:
            now = now.mended(repairs.rejoined, repairs.needless_splits(now.table, now.edges, self.is_herald))
        now = now.mended(repairs.made_uncertain, repairs.certain_errors(now.table))
        return now.mended(repairs.undone, self.likely_errors) if self.undoes_likely_errors else now

    @cached_property
    def ambiguity(self) -> repairs.Ambiguity:
        return repairs.ambiguity(self.unmerged.table, self.unmerged.edges)

    @cached_property
    def _final(self) -> Draft:
        now = self.unmerged
        if self.form != "edges" or not len(self.ambiguity.edges):
            return now
        return Draft.of(repairs.with_likeliest_observables(now.dem, now.table, now.edges, self.ambiguity))


@lru_cache(maxsize=2)
def error_model(
    source: Circuit | str | ListedModel, form: Form, undoes_likely_errors: bool, only_edges: bool = False
) -> ErrorModel:
    """A point's checks, warnings and stages ask for its model one after the other."""
    return ErrorModel(source, form, undoes_likely_errors, only_edges=only_edges)


def _itself(dem: stim.DetectorErrorModel) -> stim.DetectorErrorModel:
    return dem


def _unpacked(make: bytes) -> stim.DetectorErrorModel:
    return pickle.loads(make)()


def _as_edges(proxy: Circuit) -> stim.DetectorErrorModel:
    return _derived(stim.Circuit(format_circuit(proxy)), "edges")


def _derived(proxy: stim.Circuit, form: Form) -> stim.DetectorErrorModel:
    derive = partial(proxy.detector_error_model, approximate_disjoint_errors=True)
    if form in _SPLIT_FORMS:
        with suppress(ValueError):  # the whole model then shows what is wrong, if anything is
            return derive(decompose_errors=True, ignore_decomposition_failures=form == "edges")
    return derive(flatten_loops=True)  # folded loops would list an error once for each pass that it is in

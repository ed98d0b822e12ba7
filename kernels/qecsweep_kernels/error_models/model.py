"""A decoder's error model: derived from a circuit or read from text, mended, and made only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import numpy as np
import stim
from numpy.typing import NDArray

from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.error_models import repairs
from qecsweep_kernels.error_models.edges import Edges, edges_of
from qecsweep_kernels.error_models.heralds import circuit_heralds, model_heralds
from qecsweep_kernels.error_models.leaky import leaky_model
from qecsweep_kernels.error_models.sharing import SharedModel, shared_model
from qecsweep_kernels.error_models.table import ErrorTable, Indices, error_table
from qecsweep_kernels.error_models.text import parse_model
from qecsweep_kernels.error_models.twirl import clifford_proxy, stand_in
from qecsweep_kernels.errors import InputError

# edges: every part has at most two detectors, parallel parts agree on the observables, and nothing is tagged.
# decomposed: split into such parts if all errors can be, as sinter gives it.
# whole: never split.
Form = Literal["edges", "decomposed", "whole"]
Repair = Callable[[stim.DetectorErrorModel, Indices], stim.DetectorErrorModel]


@dataclass(frozen=True, eq=False)
class Version:
    """One stage of a model's mending. With `shared`, Stim's own object is made only if it is asked for."""

    make: Callable[[], stim.DetectorErrorModel]
    shared: SharedModel | None = None

    @classmethod
    def of(cls, dem: stim.DetectorErrorModel) -> "Version":
        return cls(lambda: dem)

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
    def sizes(self) -> SharedModel | stim.DetectorErrorModel:
        return self.shared or self.dem

    def mended(self, repair: Repair, errors: Indices) -> "Version":
        return Version.of(repair(self.dem, errors)) if len(errors) else self


@dataclass(frozen=True, eq=False)
class ErrorModel:
    source: Circuit | str  # a bound circuit, or the text of a .dem
    form: Form

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.form)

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
    def num_detectors(self) -> int:
        return int(self.unmended.sizes.num_detectors)

    @cached_property
    def num_observables(self) -> int:
        return int(self.unmended.sizes.num_observables)

    @cached_property
    def is_herald(self) -> NDArray[np.bool_]:
        """By detector."""
        found = np.zeros(self.num_detectors, bool)
        if isinstance(self.source, str):
            found[model_heralds(self.unmended.table, self.num_detectors, self.num_observables)] = True
        else:
            found[circuit_heralds(self.source)] = True
        return found

    @cached_property
    def unmended(self) -> Version:
        if not isinstance(self.source, str) and has_leakage(self.source):
            dem = leaky_model(self.source, lambda proxy: _derived(proxy, self.form), self.form == "edges")
            return Version.of(dem.without_tags() if self.form == "edges" else dem)
        if not isinstance(self.source, str) and self.form == "edges":
            proxy = stand_in(self.source)
            shared = shared_model(proxy, _as_edges)
            return Version(partial(_as_edges, proxy), shared) if shared else Version.of(_as_edges(proxy))
        if not isinstance(self.source, str):
            return Version.of(_derived(clifford_proxy(self.source, keeps_tags=True), self.form))
        given = parse_model(self.source)
        version = Version.of(given.without_tags() if self.form == "edges" else given)
        if self.form == "edges":
            _check_graphlike(version)
        return version

    @cached_property
    def unmerged(self) -> Version:
        """Mended in all but its parallel edges. The splits in a user's own model are theirs to choose."""
        now = self.unmended
        if self.form != "whole" and not isinstance(self.source, str):
            now = now.mended(repairs.rejoined, repairs.needless_splits(now.table, now.edges, self.is_herald))
        return now.mended(repairs.made_uncertain, repairs.certain_errors(now.table))

    @cached_property
    def ambiguity(self) -> repairs.Ambiguity:
        return repairs.ambiguity(self.unmerged.table, self.unmerged.edges)

    @cached_property
    def _final(self) -> Version:
        now = self.unmerged
        if self.form != "edges" or not len(self.ambiguity.edges):
            return now
        return Version.of(repairs.with_likeliest_observables(now.dem, now.table, now.edges, self.ambiguity))


@lru_cache(maxsize=1)
def error_model(source: Circuit | str, form: Form) -> ErrorModel:
    """A point's identity, checks, warnings and decoder ask for its model one after the other."""
    return ErrorModel(source, form)


def _as_edges(proxy: Circuit) -> stim.DetectorErrorModel:
    return _derived(stim.Circuit(format_circuit(proxy)), "edges")


def _derived(proxy: stim.Circuit, form: Form) -> stim.DetectorErrorModel:
    undecomposable = None
    if form != "whole":
        try:
            return proxy.detector_error_model(decompose_errors=True, approximate_disjoint_errors=True)
        except ValueError as error:
            undecomposable = error
    try:
        # Folded loops would list an error once for each pass that it is in.
        model = proxy.detector_error_model(approximate_disjoint_errors=True, flatten_loops=True)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"No error model follows from the circuit. {reason} "
            "Give a decoder_model whose detectors and observables are certain without noise."
        ) from error
    if form == "edges":
        raise _not_graphlike(" ".join(str(undecomposable).splitlines()[:2])) from undecomposable
    return model


def _check_graphlike(version: Version) -> None:
    """PyMatching would drop such an error without a word."""
    table = version.table
    for part in np.flatnonzero((table.part_sizes > 2) & (table.probabilities > 0)[table.error_of_part]):
        detectors = " ".join(f"D{index}" for index in table.detectors[table.part_of_detector == part][:9])
        raise _not_graphlike(f"It flips {detectors}.")


def _not_graphlike(detail: str) -> InputError:
    return InputError(
        "Matching needs every error to decompose into parts of at most two detectors, and one does not. "
        f"{detail} Use a hypergraph decoder, or give a decomposed decoder_model, "
        "as Stim makes with decompose_errors=True."
    )

"""A config's [noise]: its layers, applied to a circuit in order."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qecsweep.config.functions import Function, users_function
from qecsweep.config.schema import NoiseTable
from qecsweep.inputs.files import in_folder
from qecsweep.inputs.values import Parameters, number
from qecsweep.noise.add_noise import is_marked, require_clean
from qecsweep.noise.calibration_csv import read_calibration
from qecsweep.noise.exactness import Fallbacks, Twirled
from qecsweep.noise.layers import LAYERS
from qecsweep.noise.models import is_twirled
from qecsweep.noise.perfect_ends import NOISY_TAG
from qecsweep.points.lines import quoting
from qecsweep_kernels.circuit.model import Circuit, rewritten, written
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.circuit.stim_text import circuit_text
from qecsweep_kernels.circuit.text import circuit_digest, format_circuit
from qecsweep_kernels.errors import InputError, located


class _NamedLayer:
    def __init__(self, table: NoiseTable, folder: Path) -> None:
        self.name, given = str(table.model), table.given
        self._kind = kind = LAYERS[self.name]
        self.is_base, self.falls_back = kind.needs_clean, kind.falls_back
        self._formulas = {name: given[name] for name in kind.parameters if name in given}
        self._settings = {name: given.get(name, default) for name, default in kind.settings.items()}
        shown = {name: formula.text for name, formula in self._formulas.items()} | self._settings
        terms = [f"{key} = {' '.join(v) if isinstance(v, tuple) else v}" for key, v in shown.items()]
        self.variant = kind.variant + ("; " if ":" in kind.variant else ": ") * bool(terms) + "; ".join(terms)
        if "table" in self._settings:
            with located("noise.table"):
                self._settings["table"] = read_calibration(in_folder(given["table"], folder))

    def names(self, parameters: Parameters) -> set[str]:
        own = {name for name in self._kind.parameters if name not in self._formulas}
        return own.union(*(formula.names for formula in self._formulas.values()))

    def fallbacks(self, parameters: Parameters, must_twirl: bool) -> Fallbacks:
        return Fallbacks(self._settings["table"], is_twirled(self._own(parameters)) or must_twirl)

    def _own(self, parameters: Parameters) -> Parameters:
        own = dict(parameters)
        for name, formula in self._formulas.items():
            with located(f"noise.{name}"):
                own[name] = formula(parameters)
        return own

    def applied(self, circuit: Circuit, parameters: Parameters, must_act: bool, twirled: Twirled) -> Circuit:
        settings = self._settings | ({"twirled": twirled} if self.falls_back else {})
        noisy = self._kind.apply(circuit, self._own(parameters), **settings)
        if must_act and _size(noisy) == _size(circuit):
            if self.name == "crosstalk":
                raise InputError(
                    "The noise layer 'crosstalk' changes nothing: in each moment, neighbours share a gate "
                    "or the operations are [noiseless]."
                )
            if "after" not in self._settings:
                raise InputError(
                    f"The noise layer {self.name!r} changes nothing: each operation is tagged [noiseless], "
                    f"or is a perfect MPP at an end of the circuit. MPP[{NOISY_TAG}] gets noise there too."
                )
            lacks = "no depolarizing error" if self.name == "erasure" else "nothing"
            raise InputError(
                f"The noise layer {self.name!r} changes nothing: the circuit has {lacks} at "
                f"{', '.join(self._settings['after'])}. Change its `after`, or the order of the layers."
            )
        return noisy


class _UsersLayer:
    """Called once for each circuit and set of arguments: it need not give the same text twice."""

    def __init__(self, function: Function, is_base: bool) -> None:
        self._function, self.is_base = function, is_base
        self.name = self.variant = function.name.rpartition(":")[2]
        self._results: dict[Any, bytes] = {}

    def names(self, parameters: Parameters) -> set[str]:
        return set(self._function.arguments(parameters))

    def text(self, circuit: Circuit, parameters: Parameters) -> str:
        arguments = self._function.arguments(parameters)
        if (key := (circuit_digest(circuit), *arguments.items())) not in self._results:
            made = self._function.call("noise function", arguments, format_circuit(circuit))
            with located(f"The result of {self._function.name}"):
                self._results[key] = zlib.compress(circuit_text(made).encode(errors="replace"), level=1)
        return zlib.decompress(self._results[key]).decode()


class NoiseLayers:
    """All but `rescale_from`. A base layer stands in for the circuit's own Pauli noise."""

    def __init__(self, tables: Sequence[NoiseTable], folder: Path) -> None:
        tables = [table for table in tables if table.model or table.rescale_from]
        self._layers = [_layer(t, t.model, folder, t is tables[0]) for t in tables if t.model is not None]
        self.rescale_from = tables[0].rescale_from if tables else None
        self.has_base = any(layer.is_base for layer in self._layers)
        self.rewrites = any(isinstance(layer, _UsersLayer) for layer in self._layers)
        variants = [layer.variant for layer in self._layers]
        if len(variants) > 1:  # tables show what stands before the first colon
            variants = [f"{' + '.join(layer.name for layer in self._layers)}: {' + '.join(variants)}"]
        self.variant = "".join(variants)

    def names(self, parameters: Parameters) -> set[str]:
        """The parameters that it reads."""
        own = {"p"} if self.rescale_from else set()
        return own.union(*(layer.names(parameters) for layer in self._layers))

    def fallbacks(self, parameters: Parameters, must_twirl: bool) -> Fallbacks | None:
        """Those of its calibration, if it has one."""
        layers = (layer for layer in self._layers if isinstance(layer, _NamedLayer) and layer.falls_back)
        return next((layer.fallbacks(parameters, must_twirl) for layer in layers), None)

    def scale(self, parameters: Parameters) -> float:
        """The factor of `rescale_from`."""
        if not self.rescale_from:
            return 1
        if "p" not in parameters:
            raise InputError("noise.rescale_from needs the parameter p. Give it values under [grid].")
        with located("p"):
            if (strength := number(parameters["p"])) < 0:
                raise InputError(f"{strength} is below 0.")
        return strength / self.rescale_from

    def rescaled(self, circuit: Circuit, parameters: Parameters) -> Circuit:
        factor = self.scale(parameters)
        return rewritten(
            circuit, lambda each: written(scale_noise((each,), 1 if is_marked(each) else factor))
        )

    def applied(
        self,
        circuit: Circuit,
        parameters: Parameters,
        twirled: Twirled,
        with_base: bool = True,
        must_act: bool = True,
    ) -> Circuit:
        layers = [layer for layer in self._layers if with_base or not layer.is_base]
        if any(isinstance(layer, _NamedLayer) and layer.is_base for layer in layers):
            require_clean(circuit)
        with ExitStack() as lines:
            for layer in layers:
                if isinstance(layer, _UsersLayer):
                    lines.enter_context(quoting(text := layer.text(circuit, parameters)))
                    circuit = parse_circuit(text)
                else:
                    circuit = layer.applied(circuit, parameters, must_act, twirled)
        return circuit


def _layer(
    table: NoiseTable, model: str | Callable[..., Any], folder: Path, is_first: bool
) -> _NamedLayer | _UsersLayer:
    with located("noise.model"):
        function = users_function(model, folder)
    return _UsersLayer(function, is_first) if function else _NamedLayer(table, folder)


def _size(circuit: Circuit) -> int:
    return sum(len(instruction.targets) + len(instruction.args) for instruction in written(circuit))

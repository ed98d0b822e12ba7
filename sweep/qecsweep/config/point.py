"""One circuit with every setting that decides its counts.

Invariant: a point's id is a hash of what decides its counts and of nothing else. Ids are stored with
results, so a change to what is hashed would make every stored point start over.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from qecsweep.config.file_names import PREFIX
from qecsweep.inputs.values import Parameters
from qecsweep.methods.interface import Method
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.spec import DecoderSpec


@dataclass(frozen=True, slots=True)
class Label:
    """What a point is called in tables."""

    circuit: str
    parameters: Parameters
    decoder: str = "none"
    noise_model: str = ""  # the exact variant, where a named model added the noise

    def __str__(self) -> str:
        terms = [
            f"{name}={v:g}" if isinstance(v, float) else f"{name}={v}" for name, v in self.parameters.items()
        ]
        terms = [
            self.circuit,
            *(t for t in terms if f",{t.removeprefix(PREFIX)}," not in f",{self.circuit},"),
        ]
        return " ".join(terms if self.decoder == "none" else [*terms, self.decoder])


@dataclass(frozen=True, slots=True)
class Point:
    point_id: str
    label: Label
    task: Task
    decoder: DecoderSpec
    is_generated: bool = False  # then its line numbers are those of its printed circuit

    @property
    def scored_observables(self) -> int:
        if self.decoder.scores_exp_vals:
            return 1  # the values together are right or wrong
        scored = self.task.observables
        if scored is None:
            scored = tuple(range(contents_of(self.task.circuit).num_observables))
        return len(set(scored).difference(self.decoder.postselect_observables))


def identify(task: Task, decoder: DecoderSpec, method: Method[Any]) -> str:
    decisive = {
        "circuit": circuit_digest(task.circuit).hex(),
        "postselect": task.postselect,
        "observables": task.observables,
        "reference": task.reference,
        "precision": task.precision,
        "method": method.identity,
        **decoder.identity(),
    }
    return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:32]

"""A source of shots and a decoder, with every setting that decides their counts.

Invariant: a point's id is a hash of what decides its counts and of nothing else. Ids are stored with
results, so a change to what is hashed would make every stored point start over.
"""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from qecsweep.inputs.file_names import PREFIX
from qecsweep.inputs.values import Parameters
from qecsweep_kernels.circuit.contents import contents_of, observes_pauli
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.models.soft import REVISION as SOFT_REVISION
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.estimators.learning.learner import REVISION as LEARNING_REVISION
from qecsweep_kernels.estimators.scoring.sources import PointSource, RecordedSource
from qecsweep_kernels.estimators.scoring.streams.stream import REVISION as STREAM_REVISION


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


@dataclass(frozen=True)
class Point:
    source: PointSource
    decoder: DecoderSpec
    label: Label = Label("", {})
    method: str = ""  # its `identity`. Like the label, only a sweep's points have one
    is_generated: bool = False  # then its line numbers are those of its printed circuit
    code: Parameters = field(default_factory=dict, compare=False)  # n, k, d and rounds, from a generator
    most_shots: int | None = None  # those of a recording, whatever the stop rule

    @property
    def task(self) -> Task:
        return self.source.task

    @cached_property
    def point_id(self) -> str:
        return _hashed({**self._source_identity, "method": self.method, **self.decoder.identity()})

    @property
    def source_id(self) -> str:
        """Equal for points that have the very same shots under one seed."""
        if self.source.is_streamed:  # its shots are never whole, so they cannot be handed to a second decoder
            return self.point_id
        if self.source.soft_readout:  # the decoder's model decides which doubts a shot keeps
            return _hashed({**self._source_identity, "model": self.decoder.identity().get("model", "")})
        return _hashed(self._source_identity)

    @cached_property
    def _source_identity(self) -> dict[str, Any]:
        recorded: dict[str, Any] = {}
        if isinstance(self.source, RecordedSource):
            assert self.source.census, "a recording is not decided by its task"
            recorded = {"recording": self.source.census.digest}
            recorded |= {"learned": LEARNING_REVISION} if self.source.learns else {}
        return {
            **recorded,
            **({"soft_readout": SOFT_REVISION} if self.source.soft_readout else {}),
            **({"stream": STREAM_REVISION} if self.source.is_streamed else {}),
            # Release 0.1 could miscount these, and its shots must not join their rows.
            **({"pauli_observables": 2} if any(map(observes_pauli, written(self.task.circuit))) else {}),
            "circuit": circuit_digest(self.task.circuit).hex(),
            "postselect": self.task.postselect,
            "observables": self.task.observables,
            "reference": self.task.reference,
            "precision": self.task.precision,
        }

    @property
    def scored_observables(self) -> int:
        if self.decoder.scores_exp_vals:
            return 1  # the values together are right or wrong
        scored = self.task.observables
        if scored is None:
            scored = tuple(range(contents_of(self.task.circuit).num_observables))
        return len(set(scored).difference(self.decoder.postselect_observables))


def _hashed(decisive: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:32]

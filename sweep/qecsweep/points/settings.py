"""The settings that a config shares with `Sampler` and the commands, and what each may hold."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, PlainValidator, StrictBool, ValidationError

from qecsweep.inputs import values
from qecsweep.inputs.leakage import LeakageTable
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.task import Precision, Reference
from qecsweep_kernels.decoders.stages.interface import MAX_GAP
from qecsweep_kernels.errors import InputError

Score = Literal["observables", "exp_val"]


def _indices(value: Any) -> list[int]:
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
    if any(isinstance(item, bool) for item in listed):
        raise InputError("Give a list of indices, not a mask of true and false.")
    return [*map(values.whole_number, listed)]


def _postselect(value: Any) -> str | list[int]:
    if isinstance(value, bool):
        raise InputError('Write "all" or "none".')
    return value if isinstance(value, str) else _indices(value)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)


class Settings(Table):
    postselect: Annotated[str | list[int], PlainValidator(_postselect)] = "none"
    postselect_observables: Annotated[list[int], PlainValidator(_indices)] = []
    gaps: StrictBool = False
    min_gap: Annotated[int, PlainValidator(lambda v: values.whole_number(v, most=MAX_GAP))] = 0
    combinations: StrictBool = False
    score: Score = "observables"
    observables: Annotated[list[int] | None, PlainValidator(lambda v: values.listed(_indices(v)))] = None
    reference: Annotated[Reference, PlainValidator(values.reference)] = "noiseless"
    precision: Precision = "double"
    leakage: Annotated[LeakageTable | None, PlainValidator(LeakageTable.of)] = None
    seed: Annotated[int | None, PlainValidator(lambda v: values.whole_number(v, most=2**64 - 1))] = None

    def with_leakage(self, circuit: Circuit, parameters: values.Parameters, must_act: bool = True) -> Circuit:
        return self.leakage.applied(circuit, parameters, must_act) if self.leakage else circuit


def checked_settings(**given: Any) -> Settings:
    """From Python's values, where None asks for the default."""
    try:
        return Settings(**values.plain({key: value for key, value in given.items() if value is not None}))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {in_words(problem)}") from None


def in_words(problem: Mapping[str, Any]) -> str:
    """What pydantic found wrong with one value."""
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    return f"{problem['msg']}."

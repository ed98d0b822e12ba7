"""How a point's shots are decoded. A spec is plain data: making or loading one runs none of a user's code."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from qecsweep_kernels.circuit.contents import contents_of, exp_val_frames
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.external.users import DecoderFile, DecoderObject, UsersDecoder
from qecsweep_kernels.decoders.models.exp_vals import with_exp_vals_observed
from qecsweep_kernels.decoders.models.model import ErrorModel, error_model
from qecsweep_kernels.decoders.models.text import parse_model
from qecsweep_kernels.decoders.registry import decoder_class, name_of
from qecsweep_kernels.decoders.stages.gap_cap import CappingGaps
from qecsweep_kernels.decoders.stages.interface import Abilities, CompiledStage, DecodingTask, Stage, Target
from qecsweep_kernels.decoders.stages.likely_errors import AssumingLikelyErrors
from qecsweep_kernels.errors import InputError, suggestion

MODEL_REVISION = 1  # raise it with any change to the models that decoders get
_LONG_DETECTORS = 50_000  # A shorter circuit gains more from having one model for all its decoders.


@dataclass(frozen=True, slots=True)
class DecoderSpec:
    name: str = "none"  # in the registry, or only a label for a user's decoder
    stage: Stage | None = None  # with its options; None predicts no flip
    model: Circuit | str | None = None  # a bound circuit, or the text of a .dem; None for the task's circuit
    gaps: bool = False  # whether all are wanted; `min_gap` alone needs only those below it
    postselect_observables: tuple[int, ...] = ()  # a wrong prediction of one of these discards the shot
    scores_exp_vals: bool = False  # a shot is an error by its expectation values, and not its observables
    min_gap: int = 0  # a smaller gap discards the shot, once it is in the histogram
    counts_combinations: bool = False  # of the observables that are wrong together

    def __post_init__(self) -> None:
        assert self.decodes or self.name == "none", "make a spec with decoder_spec()"

    @property
    def decodes(self) -> bool:
        return self.stage is not None

    @property
    def abilities(self) -> Abilities:
        return self.stage.abilities if self.stage else Abilities("whole", is_fast=True)

    @property
    def needs_records(self) -> bool:
        """Otherwise the sampler counts by itself, which is far faster."""
        return (
            self.decodes
            or bool(self.postselect_observables)
            or self.scores_exp_vals
            or self.counts_combinations
        )

    @property
    def revision(self) -> int | None:
        """It rises with that of each stage of the tree, and with the models'."""
        return _revision(self.stage) + MODEL_REVISION - 1 if self.stage else None

    def error_model(self, circuit: Circuit) -> ErrorModel:
        source = circuit if self.model is None else self.model
        if not isinstance(source, str) and exp_val_frames(circuit) and exp_val_frames(source):
            source = with_exp_vals_observed(source, is_sampled=self.model is None)
        is_long = not isinstance(source, str) and contents_of(source).num_detectors >= _LONG_DETECTORS
        if is_long and self.abilities.reads_only_edges:
            return error_model(source, "edges", False, only_edges=True)
        return error_model(source, self.abilities.form, False)

    def compile(self, model: ErrorModel, scored: tuple[int, ...], target: Target) -> CompiledStage:
        if self.gaps or not self.min_gap:
            return self._compile(DecodingTask(model, scored, self.gaps), target)
        return CappingGaps(
            self._compile(DecodingTask(model, scored, True, self.min_gap), target), self.min_gap
        )

    def _compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        assert self.stage is not None
        model = task.model
        if self.abilities.takes_likely_errors or not len(model.likely_errors):
            return self.stage.compile(task, target)
        undoing = replace(task, model=error_model(model.source, model.form, True))
        return AssumingLikelyErrors(self.stage.compile(undoing, target), model, target.xp)

    def identity(self) -> dict[str, Any]:
        """All that decides counts, as JSON values. Labels, and a model's comments and layout, do not."""
        identity: dict[str, Any] = {"decoder": "none"}
        if self.stage is not None:
            identity = {
                "decoder": self.stage.code.identity if isinstance(self.stage, UsersDecoder) else self.name,
                "decoder_revision": self.revision,
                "model": self._model_identity(),
                "gaps": self.gaps,
            }
            # The revision stands for the defaults, so a new option alone changes no id.
            if options := options_in(self.stage, with_defaults=False):
                identity["options"] = options
        if self.postselect_observables:
            identity["postselect_observables"] = self.postselect_observables
        if self.scores_exp_vals:
            identity["score"] = "infidelity"
        if self.min_gap:
            identity["min_gap"] = self.min_gap
        if self.counts_combinations:  # a row's counts must cover all its shots
            identity["combinations"] = True
        return identity

    def _model_identity(self) -> str:
        if not isinstance(self.model, str):
            return "" if self.model is None else f"circuit:{circuit_digest(self.model).hex()}"
        model = parse_model(self.model)
        text = str(model if isinstance(self.stage, UsersDecoder) else model.without_tags())
        return f"dem:{hashlib.sha256(text.encode()).hexdigest()}"


def _revision(stage: Stage) -> int:
    return stage.revision + sum(_revision(part) - 1 for part in stage.parts)


def options_in(stage: Stage, with_defaults: bool) -> dict[str, Any]:
    """As JSON values. A stage among them is its name, its revision and its own options."""

    def plain(value: Any) -> Any:
        if isinstance(value, Stage):
            return {
                "name": name_of(type(value)),
                "revision": value.revision,
                **options_in(value, with_defaults),
            }
        return [*map(plain, value)] if isinstance(value, tuple) else value

    fields = type(stage).model_fields
    return {
        name: plain(v) for name, v in stage if name != "code" and (with_defaults or v != fields[name].default)
    }


def decoder_spec(
    name: str,
    options: Mapping[str, Any] | None = None,
    code: DecoderFile | DecoderObject | None = None,
    model: Circuit | str | None = None,
) -> DecoderSpec:
    """With `code`, the decoder is a user's, and `name` only its label."""
    options = {option: _strictly_typed(value) for option, value in (options or {}).items()}
    check_option_names(name, options, code)
    if code is None and name == "none":
        return DecoderSpec(model=model)
    if not isinstance(gaps := options.pop("gaps", False), bool):
        raise InputError(f"The decoder {name!r}: gaps is {gaps!r}, but must be true or false.")
    if code is None:
        options |= {
            name: _stages(options[name]) for name in decoder_class(name).stage_options if name in options
        }
    try:
        stage = UsersDecoder(code=code, **options) if code else decoder_class(name)(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        given = "" if problem["type"] == "missing" else f" is {problem['input']!r}"
        place = f"{problem['loc'][0]}{given}: " if problem["loc"] else ""
        raise InputError(f"The decoder {name!r}: {place}{problem['msg'].rstrip('.')}.") from None
    if gaps and not stage.abilities.gives_gaps:
        raise InputError(f"Gaps need a decoder such as 'matching' or 'best' in each part of {name!r}.")
    return DecoderSpec(name, stage, model, gaps)


def _stages(entry: Any) -> Any:
    """From a decoder's name, a table of its name and options, or a list of those."""
    if isinstance(entry, list | tuple):
        return tuple(map(_stages, entry))
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    return decoder_spec(str(options.pop("name", "")), options).stage


def _strictly_typed(value: Any) -> Any:
    """A count may be written 1e6, and a tuple as a list."""
    if isinstance(value, list | tuple):
        return tuple(map(_strictly_typed, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def check_option_names(name: str, options: Iterable[str], code: DecoderFile | DecoderObject | None) -> None:
    known = options_of(name, code)
    for option in (option for option in options if option not in known):
        if option == "gaps":
            raise InputError(f"Gaps need a decoder such as 'matching' or 'best', not {name!r}.")
        raise InputError(f"The decoder {name!r} has no option {option!r}. {suggestion(option, known)}")


def options_of(name: str, code: DecoderFile | DecoderObject | None = None) -> list[str]:
    if code is not None:
        return [option for option in UsersDecoder.model_fields if option != "code"]
    if name == "none":
        return []
    stage = decoder_class(name)
    return [*stage.model_fields, *["gaps"] * stage.can.gives_gaps]

"""A caller's circuit and settings, checked as a config's are, to an engine."""

import secrets
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import stim

from qecsweep.config.decoders import decoder_choice
from qecsweep.config.outputs import random_outputs_warning
from qecsweep.config.postselect import checked_indices, postselected_detectors, postselected_observables
from qecsweep.inputs import values
from qecsweep.inputs.files import is_error_model, read_text
from qecsweep.inputs.leakage import LeakageTable
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.stim_text import circuit_text
from qecsweep_kernels.circuit.task import Precision, Task
from qecsweep_kernels.decoders.models.as_circuit import model_circuit
from qecsweep_kernels.decoders.models.text import parse_model
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.cautions import circuit_warnings
from qecsweep_kernels.hardware.devices import resolve_device
from qecsweep_kernels.sampler.engine import Engine, open_engine
from qecsweep_kernels.sampler.program import compile_task

CircuitOrModel: TypeAlias = str | stim.Circuit | stim.DetectorErrorModel


def read_circuit_or_model(path: Path) -> CircuitOrModel:
    text = read_text(path)
    with located(path):
        return parse_model(text) if is_error_model(path) else text


def parsed(source: CircuitOrModel) -> Circuit | str:
    """A circuit, or the text of a .dem."""
    return str(source) if isinstance(source, stim.DetectorErrorModel) else parse_circuit(circuit_text(source))


def sampled_circuit(source: Circuit | str, measurements: bool = False) -> Circuit:
    if measurements and isinstance(source, str):
        raise InputError("measurements: An error model has none. Give its circuit.")
    return model_circuit(source) if isinstance(source, str) else source


def with_leakage(
    table: Any, source: Circuit | str, model: Circuit | str | None
) -> tuple[Circuit, Circuit | str | None]:
    """The rules hold for the decoder's circuit too."""
    with located("leakage"):
        rules = LeakageTable.of(values.plain(table))
    if isinstance(model, tuple):
        model = rules.applied(model, {}, must_act=False)
    return rules.applied(sampled_circuit(source), {}), model


def checked_seed(seed: Any) -> int:
    with located("seed"):
        return secrets.randbits(63) if seed is None else values.whole_number(seed, most=2**64 - 1)


def task_for(
    circuit: Circuit,
    postselect: Any = "none",
    observables: Any = None,
    reference: Any = "noiseless",
    precision: Precision = "double",
) -> Task:
    with located("reference"):
        reference = values.reference(values.plain(reference))
    if observables is not None:
        with located("observables"):
            listed = values.listed(values.plain(observables))
            observables = tuple(checked_indices(listed, contents_of(circuit).num_observables, "observable"))
    with located("postselect"):
        postselect = values.plain(postselect)
    postselect = [postselect] if isinstance(postselect, int) else postselect
    return Task(circuit, postselected_detectors(postselect, circuit), observables, reference, precision)


def spec_for(decoder: Any, options: Mapping[str, Any], model: Circuit | str | None) -> DecoderSpec:
    """`decoder` is one entry of a config's key."""
    entry = dict(decoder) if isinstance(decoder, Mapping) else {"name": decoder}
    choice = decoder_choice(values.plain({**options, **entry}), Path())
    return choice.spec({}, model if choice.decodes else None)


def with_postselected_observables(spec: DecoderSpec, indices: Any, task: Task) -> DecoderSpec:
    listed = indices if isinstance(indices := values.plain(indices), list) else [indices]
    return replace(spec, postselect_observables=postselected_observables(listed, task))


def engine_for(task: Task, seed: int, device: str, measurements: bool = False) -> Engine:
    engine = open_engine(compile_task(task, measurements=measurements), seed, resolve_device(device))
    warn_of([("random", random_outputs_warning(engine.program)), *circuit_warnings(task)], stacklevel=3)
    return engine


def warn_of(found: Iterable[tuple[str, str]], stacklevel: int) -> None:
    for message in filter(None, dict(found).values()):
        warnings.warn(message, stacklevel=stacklevel + 1)

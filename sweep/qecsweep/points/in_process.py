"""A point for a caller in this process, from the objects or files that it gives."""

import secrets
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import stim

from qecsweep.inputs import values
from qecsweep.inputs.files import is_error_model, read_text
from qecsweep.points.builder import build_point
from qecsweep.points.decoders import decoder_choice, with_settings
from qecsweep.points.outputs import point_warnings
from qecsweep.points.point import Point
from qecsweep.points.settings import Settings
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.circuit.stim_text import circuit_text
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.as_circuit import model_circuit
from qecsweep_kernels.decoders.models.text import parse_model
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.counter import ShotCounter
from qecsweep_kernels.estimators.scoring.sources import (
    CircuitSource,
    ModelSource,
    PointSource,
    RecordedSource,
)
from qecsweep_kernels.hardware.devices import resolve_device
from qecsweep_kernels.sampler.engine import Engine
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.shots.recorded import Recording

CircuitOrModel: TypeAlias = str | stim.Circuit | stim.DetectorErrorModel


def read_circuit_or_model(path: Path) -> CircuitOrModel:
    text = read_text(path)
    with located(path):
        return parse_model(text) if is_error_model(path) else text


def sampled_source(
    given: CircuitOrModel, settings: Settings, measurements: bool = False, soft_readout: bool = False
) -> CircuitSource:
    if not isinstance(found := _parsed(given), str):
        return CircuitSource(Task(settings.with_leakage(found, {})), measurements, soft_readout=soft_readout)
    if measurements or soft_readout:
        raise InputError("measurements: An error model has none. Give its circuit.")
    return ModelSource(Task(settings.with_leakage(model_circuit(found), {})), text=found)


def recorded_source(given: CircuitOrModel, recording: Recording | None = None) -> RecordedSource:
    """The DISCARD lines of a circuit hold for these shots too."""
    model = _parsed(given)
    if not isinstance(model, str):
        refuse_stream(model, "Decoding recorded shots")
    discarding = () if isinstance(model, str) else contents_of(model).discard_detectors
    return RecordedSource(Task((), discarding), model, recording)


def point_of(
    source: PointSource,
    settings: Settings,
    decoder: Any = "none",
    options: Mapping[str, Any] = {},
    decoder_model: CircuitOrModel | None = None,
) -> Point:
    """`decoder` is one entry of a config's key."""
    entry = dict(decoder) if isinstance(decoder, Mapping) else {"name": decoder}
    choice = decoder_choice(values.plain({**options, **entry}), Path())
    (choice,) = with_settings([choice], settings.gaps, has_model=decoder_model is not None)
    with located("decoder_model"):
        model = None if decoder_model is None else _parsed(decoder_model)
    return build_point(source, choice, settings, model, {})


def open_sampler(point: Point, seed: int | None, device: str) -> tuple[Engine, ShotCounter, int]:
    """Also gives the seed, which is drawn for None."""
    seed = secrets.randbits(63) if seed is None else seed
    counter = point.source.open(point.decoder, seed, resolve_device(device))
    assert isinstance(counter.reader, Engine)
    warn_of(point, counter.reader.program, stacklevel=3)
    return counter.reader, counter, seed


def warn_of(point: Point, program: Program | None = None, stacklevel: int = 2) -> None:
    for message in dict(point_warnings(point, program)).values():
        warnings.warn(message, stacklevel=stacklevel + 1)


def _parsed(given: CircuitOrModel) -> Circuit | str:
    """A circuit, or the text of a .dem."""
    return str(given) if isinstance(given, stim.DetectorErrorModel) else parse_circuit(circuit_text(given))

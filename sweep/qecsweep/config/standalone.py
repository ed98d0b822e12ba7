"""A decoder for shots from elsewhere. It has a model, and no circuit is compiled."""

from importlib import import_module
from typing import Any

from qecsweep.config.settings import warn_of
from qecsweep_kernels.circuit.contents import Contents, contents_of
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import Target
from qecsweep_kernels.decoders.stages.postselection import Postselecting
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.cautions import model_warnings
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.hardware.devices import Device, resolve_device


def standalone_scorer(spec: DecoderSpec, device: str, postselect: tuple[int, ...] = ()) -> Scorer:
    """The spec must have its model. The detectors of that model's DISCARD lines are post-selected too."""
    if spec.stage is None:
        raise InputError("decoder: 'none' decodes nothing. Name one, such as 'matching'.")
    assert spec.model is not None
    model, chosen = spec.error_model(()), resolve_device(device)
    if not model.num_detectors or not model.num_observables:
        raise InputError(
            f"The model has {model.num_detectors} detectors and {model.num_observables} observables. "
            "A decoder needs at least one of each."
        )
    if model.is_noiseless:
        raise InputError("The model has no errors, so it can explain no detection. Give one with its noise.")
    target, scored = Target(chosen, _array_module(chosen)), tuple(range(model.num_observables))
    decoder = spec.compile(model, scored, target)
    own = () if isinstance(spec.model, str) else contents_of(spec.model).discard_detectors
    if postselect := (*postselect, *own, *spec.stage.postselected(model)):
        decoder = Postselecting(decoder, postselect, model.num_detectors, target.xp)
    warn_of(model_warnings(spec, Task((), postselect)), stacklevel=3)
    contents = Contents(model.num_detectors, model.num_observables, 0, 0, (), ())
    return Scorer(decoder, contents, scored, spec.postselect_observables, target)


def _array_module(device: Device) -> Any:
    return import_module("cupy" if device == "gpu" else "numpy")

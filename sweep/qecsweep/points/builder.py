"""The one builder of points: for a config, `Sampler`, `Decoder`, and the commands `sample` and `decode`."""

from dataclasses import replace

from qecsweep.inputs.values import Parameters
from qecsweep.points.decoders import DecoderChoice
from qecsweep.points.point import Point
from qecsweep.points.postselect import checked_indices, postselected_detectors, postselected_observables
from qecsweep.points.settings import Settings
from qecsweep_kernels.circuit.contents import contents_of, exp_val_frames
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.sources import PointSource
from qecsweep_kernels.estimators.scoring.streams.repetition import check_streamable


def build_point(
    source: PointSource,
    choice: DecoderChoice,
    settings: Settings,
    decoder_model: Circuit | str | None,
    parameters: Parameters,
) -> Point:
    """The source's circuit must have all its noise. `parameters` fill the settings' placeholders."""
    task = _task(source.task, settings, parameters)
    if isinstance(decoder_model, tuple):
        with located("decoder_model"):
            decoder_model = settings.with_leakage(decoder_model, parameters, must_act=False)
    elif decoder_model is None and choice.decodes:
        decoder_model = source.own_model()
    discarding = postselected_observables(settings.postselect_observables, task)
    with located("decoder"):
        spec = replace(choice.spec(parameters, decoder_model), postselect_observables=discarding)
    task, spec = _with_scoring(task, spec, settings)
    if source.is_streamed:
        check_streamable(task, spec)
    elif spec.stage and (added := spec.stage.postselected(spec.error_model(task.circuit))):
        task = replace(task, postselect=tuple(sorted({*task.postselect, *added})))
    return Point(replace(source, task=task), spec)


def _task(bare: Task, settings: Settings, parameters: Parameters) -> Task:
    count = contents_of(bare.circuit).num_observables if settings.observables else 0
    with located("observables"):
        scored = checked_indices(settings.observables or [], count, "observable")
    postselect = postselected_detectors(settings.postselect, bare.circuit, parameters)
    return Task(
        bare.circuit,
        postselect=tuple(sorted({*bare.postselect, *postselect})),
        observables=tuple(scored) if len(scored) < count else None,
        reference=settings.reference,
        precision=settings.precision,
    )


def _with_scoring(task: Task, spec: DecoderSpec, settings: Settings) -> tuple[Task, DecoderSpec]:
    """What makes a kept shot an error, and the cut on its gap."""
    if settings.score == "exp_val":
        with located("score"):
            if not exp_val_frames(task.circuit):
                raise InputError("The circuit has no EXP_VAL, so no shot can fail. Add one, or remove score.")
            if task.observables is not None:
                raise InputError('With "exp_val", no observable counts as an error. Remove observables.')
        task, spec = replace(task, observables=()), replace(spec, scores_exp_vals=True)
    if settings.min_gap:
        if not spec.abilities.gives_gaps:
            raise InputError(
                f"min_gap: A cut needs a decoder with gaps, such as 'matching', not {spec.name!r}."
            )
        spec = replace(spec, min_gap=settings.min_gap)
    return task, replace(spec, counts_combinations=settings.combinations)

"""What a point's sampling or decoding ignores. A user is warned of each."""

from collections.abc import Iterator

import numpy as np

from qecsweep_kernels.circuit.foreign_noise import dropped_noise_warnings
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.edges import BOUNDARY
from qecsweep_kernels.decoders.models.model import HERALDING_FORMS, ErrorModel
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.estimators.scoring.exp_vals import exp_val_warnings
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.shots.bits import word_count


def circuit_warnings(task: Task) -> Iterator[tuple[str, str]]:
    """Those that need no model, and so little time. Each comes with a key for its kind."""
    for message in dropped_noise_warnings(task.circuit):
        yield message.partition(":")[2], message


def model_warnings(spec: DecoderSpec, task: Task) -> Iterator[tuple[str, str]]:
    if not spec.decodes:
        return
    model, is_matching = spec.error_model(task.circuit), spec.abilities.form == "edges"
    uses_them = model.form in HERALDING_FORMS and spec.abilities.uses_leakage_heralds
    ignored = [] if uses_them else model.leakage_heralds
    if not spec.abilities.uses_heralds:
        ignored = np.flatnonzero(model.is_herald).tolist()
    if live := set(ignored).difference(task.postselect):
        yield (
            f"heralds {spec.name}",
            f"{spec.name} ignores heralds, such as detector {min(live)}, and so makes far more errors than "
            "it need. Use a decoder that takes them, such as matching, or post-select them.",
        )
    is_live = np.ones(model.num_detectors + 1, bool)  # with the boundary
    is_live[list(task.postselect)] = False
    if is_matching and (message := _distance_two(model, is_live, spec.gaps or spec.min_gap > 0)):
        yield "distance", message


def program_warnings(spec: DecoderSpec, program: Program) -> Iterator[tuple[str, str]]:
    yield from exp_val_warnings(spec, program)
    if spec.decodes and isinstance(spec.model, str):
        nodes, detectors = (
            spec.error_model(program.task.circuit).num_detectors,
            program.contents.num_detectors,
        )
        if nodes > detectors:
            yield (
                "virtual",
                f"decoder_model has {nodes:,} detectors, and the circuit {detectors:,}. The last "
                f"{nodes - detectors:,} are taken as virtual nodes, which never fire.",
            )


def _distance_two(model: ErrorModel, is_live: np.ndarray, gaps: bool) -> str:
    graph = model.for_matching
    ends = graph.unmerged.edges.ends[graph.ambiguity.edges]
    ends = np.where(ends == BOUNDARY, BOUNDARY, ends % (64 * word_count(model.num_detectors) or 1))
    ends = ends[is_live[ends].all(axis=1)]
    if not len(ends):
        return ""
    detectors = " ".join(f"D{detector}" for detector in ends[0] if detector != BOUNDARY)
    others = f", and at {len(ends) - 1:,} more places" * (len(ends) > 1)
    return (
        f"The code has distance 2 at {detectors}{others}: errors that flip the same detectors flip different "
        "observables. Matching takes the likelier" + ", and its gaps ignore the other" * gaps + "."
    )

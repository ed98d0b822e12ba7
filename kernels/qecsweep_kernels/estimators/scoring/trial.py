"""Trying a decoder before any sampling, so that whatever can be refused early is."""

import numpy as np

from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import Stage, Target
from qecsweep_kernels.estimators.scoring.counter import checked_model, scored_in_model
from qecsweep_kernels.estimators.scoring.isolation import run_isolated
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.shots.bits import word_count

TRIAL_SECONDS = 10.0  # a slower decoder is left to the workers, which report the same faults
_too_slow: set[Stage] = set()  # each is waited for once


def check_decoder(spec: DecoderSpec, program: Program) -> None:
    """Raises InputError unless the model fits, and the decoder compiles and answers for an empty syndrome."""
    if spec.stage is None:
        return
    arguments = spec, checked_model(spec, program), scored_in_model(spec, program)
    if not spec.abilities.may_crash:
        _decode_nothing(*arguments)
    elif spec.stage not in _too_slow:
        try:
            run_isolated(_decode_nothing, *arguments, seconds=TRIAL_SECONDS)
        except TimeoutError:
            _too_slow.add(spec.stage)


def _decode_nothing(spec: DecoderSpec, model: ErrorModel, scored: tuple[int, ...]) -> None:
    decoder = spec.compile(model, scored, Target("cpu", np))
    decoder.decode(np.zeros((1, word_count(model.num_detectors)), np.uint64))

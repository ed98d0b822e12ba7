"""Trying decoders before any sampling, so that whatever can be refused early is."""

import math
import signal

import numpy as np

from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.worker.job import Failed
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import Stage, Target
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.counter import checked_model, scored_in_model
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.shots.bits import word_count

TRIAL_SECONDS = 10.0  # a slower decoder is left to the workers, which report the same faults


class DecoderTrials:
    """Decoders that may crash share one process, as it takes a second to start."""

    def __init__(self) -> None:
        self._child: ChildProcess | None = None
        self._too_slow: set[Stage] = set()  # each is waited for once

    def check(self, spec: DecoderSpec, program: Program) -> None:
        """Raises InputError unless the model fits, and the decoder compiles and decodes an empty syndrome."""
        if spec.stage is None:
            return
        arguments = spec, checked_model(spec, program), scored_in_model(spec, program)
        if not spec.abilities.may_crash:
            _decode_nothing(*arguments, Target("cpu", np, is_trial=True))
        elif spec.stage not in self._too_slow:
            self._child = self._child or ChildProcess(_decode_in_child, is_quiet=True)
            self._child.call(TRIAL_SECONDS, *arguments)
            try:
                answer = self._child.answer(TRIAL_SECONDS)
            except TimeoutError:
                self._too_slow.add(spec.stage)
                self.close()
                return
            if isinstance(answer, Failed):
                self.close()
                raise InputError(
                    f"The decoder failed: {answer.reason}. Try it by itself on this model, and keep a "
                    "script's own code under if __name__ == '__main__'."
                )

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None


def _decode_in_child(seconds: float, spec: DecoderSpec, model: ErrorModel, scored: tuple[int, ...]) -> None:
    signal.alarm(math.ceil(seconds) + 5)  # ends a loop in native code, should the parent be killed
    try:
        _decode_nothing(spec, model, scored, Target("cpu", np))
    finally:
        signal.alarm(0)


def _decode_nothing(spec: DecoderSpec, model: ErrorModel, scored: tuple[int, ...], target: Target) -> None:
    decoder = spec.compile(model, scored, target)
    decoder.decode(np.zeros((1, word_count(model.num_detectors)), np.uint64))

"""What each expectation value is without noise."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from qecsweep_kernels.circuit.scaling import scale_noise, without_coherent_noise
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.sampler.reference import reference_device
from qecsweep_kernels.shots.records import on_host

_KEPT_SHOTS = 64
_MOST_SHOTS = 1 << 20
_ROUNDING = 1e-9


def noiseless_values(task: Task) -> tuple[float | None, ...]:
    """None for a value that differs between kept shots. One that only rarely differs can be missed."""
    quiet = scale_noise(without_coherent_noise(task.circuit), 0)
    return _values(replace(task, circuit=quiet, precision="double"))


@lru_cache(maxsize=4)
def _values(task: Task) -> tuple[float | None, ...]:
    program = compile_task(task)
    engine = open_engine(program, 0, reference_device(program.width), cache_bytes=1 << 20)
    values, shots = np.zeros((0, program.contents.num_exp_vals)), 0
    while len(values) < _KEPT_SHOTS:
        if shots >= _MOST_SHOTS:
            raise InputError(
                f"score: Without noise, only {len(values)} of {shots:,} shots are kept, too few to tell what "
                "each EXP_VAL should be. Check the post-selection."
            )
        for records in engine.record_batches(more := max(shots, _KEPT_SHOTS), shots):
            values = np.vstack([values, on_host(records.exp_vals[~records.discarded])])
        shots += more
    return tuple(
        None if np.ptp(column) > _ROUNDING else float(column[0]) * bool(abs(column[0]) > _ROUNDING)
        for column in values.T
    )

"""Timing a sampler as a shard of a sweep uses it: in one long call, with its kernels built."""

import time
from contextlib import ExitStack, suppress
from unittest.mock import patch

from qecsweep_kernels.decoders.stages.handover import HandingOver
from qecsweep_kernels.hardware.devices import resolve_device
from qecsweep_kernels.shots.counts import Counts

_MOST_GROWTH = 30  # from one call to the next


def timed_counts(sampler, seconds, shots=1):
    """The counts of calls that grow from `shots` and take about so many seconds, and the rate of the last."""
    total, expected, repeats = Counts(), 0, 0
    while True:
        start = time.perf_counter()
        total += sampler.counts(shots)
        spent = time.perf_counter() - start
        # A call that is much longer than the one before foretold may have built a kernel, and is repeated.
        if spent > seconds / 2 and (spent < 1.5 * expected or repeats == 2):
            return total, shots / spent
        growth = min(0.8 * seconds / spent, _MOST_GROWTH)
        shots, expected = max(int(shots * growth), 1), spent * growth
        repeats = repeats + 1 if spent > seconds / 2 else 0


def warm(call, device="auto"):
    """Makes the call, and in it builds the stages and kernels that otherwise wait for a rare shot."""
    opened, decode = set(), HandingOver.decode

    def through_both_stages(self, syndromes, priors=None):
        if self not in opened and len(syndromes):
            opened.add(self)
            self.second().decode(*(rows[:1] for rows in (syndromes, priors) if rows is not None))
        return decode(self, syndromes, priors)

    with ExitStack() as stack:
        stack.enter_context(patch.object(HandingOver, "decode", through_both_stages))
        if resolve_device(device) == "gpu":
            stack.enter_context(patch("qecsweep_kernels.sampler.gpu.unrolled.UPDATES_BEFORE_BUILDING", 0))
            stack.callback(_settle_gpu)
        with suppress(MemoryError):  # others may be warming up on the same card
            call()


def _settle_gpu():
    import cupy

    from qecsweep_kernels.sampler.gpu import unrolled

    with unrolled._BUSY:  # which a build in the background holds
        cupy.cuda.Device().synchronize()
        cupy.get_default_memory_pool().free_all_blocks()

"""Timing a sampler as a shard of a sweep uses it: in one long call."""

import time


def timed_counts(sampler, seconds):
    """The counts of one call of about so many seconds, and their rate."""
    shots, expected = 4096, 0
    while True:
        start = time.perf_counter()
        counts = sampler.counts(shots)
        spent = time.perf_counter() - start
        # A call that is much longer than the one before foretold has built a kernel for a rare kind of shot.
        if seconds / 2 < spent < 1.2 * expected:
            return counts, shots / spent
        growth = min(seconds / spent, 30)
        shots, expected = max(int(shots * growth), 1), spent * growth

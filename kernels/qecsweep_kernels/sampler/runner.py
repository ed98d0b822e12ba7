"""A packed circuit on a device, with its branch cache. Every point of a grid of p shares one."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.errors import CircuitError, DeviceError, TooWideError
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.compiler.core import Core
from qecsweep_kernels.sampler.tables.batch import (
    CLEAN,
    DISCARDS,
    FIRST_OBSERVABLE,
    KEPT,
    LIST_NONE,
    LISTED,
    Batch,
)
from qecsweep_kernels.sampler.tables.fault_rates import Rates, noise_rates
from qecsweep_kernels.sampler.tables.noise import LoadedNoise, tabulate_noise
from qecsweep_kernels.sampler.tables.packed import EXP_VAL, PackedCircuit
from qecsweep_kernels.sampler.tables.poisson import PoissonDraws, plain_draws
from qecsweep_kernels.sampler.tables.tree import BYTES_PER_NODE, Tree, empty_tree, first_path, whole_tree
from qecsweep_kernels.shots.records import DeviceArray, Records

MAX_WIDTH = 31  # masks are 32-bit integers
_MOST_SHOTS = 1 << 31  # of a batch, so that tallies and queued shots fit 32 bits


def check_fits(core: Core, needed: int, device: Device | None) -> None:
    """With no device, only the limit that holds on all of them."""
    if core.width > MAX_WIDTH:
        refusal, limit = CircuitError, f"the limit is {MAX_WIDTH} qubits"
    elif device and needed > 64 << 20 and needed > (free := backend_type(device).free_bytes()):
        refusal, limit = TooWideError, f"the {device.upper()} has {free / 2**30:.3g} GiB free"
    else:
        return
    raise refusal(
        f"{core.width} qubits are active here, which needs {Decimal(needed) / 2**30:.3g} GiB, but {limit}. "
        "Measure non-Clifford qubits earlier, or use fewer of them.",
        core.peak_line,
    )


class Runner:
    def __init__(self, packed: PackedCircuit, device: Device, cache_bytes: int | None = None) -> None:
        self.packed = packed
        self.backend = backend_type(device)(packed)
        xp = self.backend.xp
        self._no_bits, self._no_effects = xp.zeros(0, xp.uint64), xp.zeros(0, xp.int32)
        nothing = noise_rates(replace(packed.compiled.mechanisms, channels=[]), ())
        self.only_coins = self.load(nothing, plain_draws(nothing))
        self.no_noise = self.changed(self.only_coins, num_deciding_coins=0, num_coins=0)
        self._cache_bytes = self.backend.cache_bytes if cache_bytes is None else cache_bytes
        self._lock = threading.Lock()  # samplers in different threads may share a runner
        self._clean: NDArray[np.int64] | None = None  # the tallies of a shot with no fault, if all are alike

    def load(self, rates: Rates, draws: PoissonDraws) -> LoadedNoise:
        tables = tabulate_noise(self.packed, rates, draws)
        return LoadedNoise(tables, self.backend.load(tables))

    def changed(self, noise: LoadedNoise, **fields: Any) -> LoadedNoise:
        """Only the arrays among these fields are copied to the device."""
        on_device = self.backend.load(noise.on_device._replace(**fields))
        return LoadedNoise(noise.tables._replace(**fields), on_device)

    @cached_property
    def tree(self) -> Tree:
        """Built at the first shot, as for a terminal core this is all of the simulation."""
        xp, compiled = self.backend.xp, self.packed.compiled
        if compiled.is_terminal:
            tree = whole_tree(xp, self.packed, self.backend.terminal_weights())
        else:
            tree = empty_tree(xp, self.packed, self._cache_bytes)
        # A walk draws its outcomes, so the one shot that takes the likeliest must find the tree empty.
        if not self.packed.likeliest:
            self._learn_clean_shot(tree)
        return tree

    def _learn_clean_shot(self, tree: Tree) -> None:
        """The path of one shot with no fault and no coin shows whether all such shots end alike."""
        compiled, readings = self.packed.compiled, self.packed.tables.readings
        if tree.capacity <= len(readings) + 1 and not compiled.is_terminal:
            # Draws depend on the answer, so the size of the cache must not decide it.
            tree = empty_tree(self.backend.xp, self.packed, BYTES_PER_NODE * (len(readings) + 2))
        batch = self._batch(self.no_noise, 0, 0, 1, wants_records=False)
        self.backend.run(self.no_noise, tree, batch)
        path = zip(first_path(tree), readings[:, EXP_VAL] >= 0, strict=False)
        is_certain = all(certain or is_exp_val for (_, certain), is_exp_val in path)
        if is_certain and not compiled.mechanisms.num_deciding_coins:
            self._clean = np.array(batch.tallies.tolist())

    def keeps_clean(self) -> bool:
        """Whether all shots with no fault have the same outcomes, and are kept."""
        self._ready_tree()
        return self._clean is not None and bool(self._clean[KEPT])

    def _ready_tree(self) -> Tree:
        with self._lock:
            return self.tree

    def tallies(self, noise: LoadedNoise, key: int, first_shot: int, shots: int) -> NDArray[np.int64]:
        total = np.zeros(FIRST_OBSERVABLE + self.packed.tables.num_observables, np.int64)
        return sum((tallies for _, tallies in self.batches(noise, key, first_shot, shots)), total)

    def batches(
        self, noise: LoadedNoise, key: int, first_shot: int, shots: int, lists: int = LIST_NONE
    ) -> Iterator[tuple[Batch, NDArray[np.int64]]]:
        """Each with its tallies. Shots with no Poisson fault may be left out of the lists."""
        tree = self._ready_tree()
        for start, end in self._ranges(noise, first_shot, shots, wants_records=False):
            batch = self._batch(noise, key, start, end - start, wants_records=False, lists=lists)
            with self._lock:
                self.backend.run(noise, tree, batch)
                tallies = np.array(batch.tallies.tolist())
            if self._clean is not None:
                tallies += tallies[CLEAN] * self._clean
            if tallies[DISCARDS] + tallies[KEPT] != batch.shots or tallies[LISTED] > batch.list_capacity:
                raise DeviceError(
                    f"{batch.shots} shots gave the tallies {tallies}. The device may be faulty."
                )
            yield batch, tallies

    def events(
        self, noise: LoadedNoise, key: int, first_shot: int, rows: DeviceArray, faults: int
    ) -> DeviceArray:
        """A row of events for each of these shots of one stratum. They must have passed the closing fault."""
        xp = self.backend.xp
        events = xp.zeros((len(rows), faults), xp.int32)
        if events.size:
            batch = self._batch(noise, key, first_shot, 0, wants_records=False)
            with self._lock:
                self.backend.write_events(noise, batch, xp.ascontiguousarray(rows, xp.uint32), events)
        return events

    def records(
        self,
        noise: LoadedNoise,
        key: int,
        first_shot: int,
        shots: int,
        injected: tuple[DeviceArray, DeviceArray] | None = None,
    ) -> Records:
        """`injected` has a row of bits for each shot, and the effect that each bit adds."""
        tree, whole = self._ready_tree(), self._batch(noise, key, first_shot, shots, wants_records=True)
        if injected is not None:
            bits, effects = injected
            whole = whole._replace(
                injected=bits.ravel(), injected_effects=effects, injected_words=bits.shape[1]
            )
        for start, end in self._ranges(noise, first_shot, shots, wants_records=True):
            row = start - first_shot
            batch = whole._replace(
                rows=whole.rows[row * whole.row_words :],
                kept=whole.kept[row:],
                injected=whole.injected[row * whole.injected_words :],
                exp_vals=whole.exp_vals[row * whole.num_exp_vals :],
                first_shot=start,
                shots=end - start,
            )
            with self._lock:
                self.backend.run(noise, tree, batch)
        rows = whole.rows.reshape(shots, whole.row_words)
        ends = np.cumsum([0, *self.packed.row_words]).tolist()
        detectors, observables, measurements = (rows[:, a:b] for a, b in pairwise(ends))
        exp_vals, first_draw = (
            whole.exp_vals.reshape(shots, whole.num_exp_vals),
            (int(key) + first_shot) % 2**64,
        )
        return Records(detectors, observables, measurements, whole.kept == 0, exp_vals, first_draw)

    def _skips_clean(self, noise: LoadedNoise, wants_records: bool) -> bool:
        return self._clean is not None and not (wants_records or noise.tables.num_deciding_groups)

    def _ranges(
        self, noise: LoadedNoise, start: int, shots: int, wants_records: bool
    ) -> Iterator[tuple[int, int]]:
        """Each is as long as lets the sieve pass on the number of shots that the back end asks for."""
        share = noise.tables.queued_share(self._skips_clean(noise, wants_records))
        end = start + shots
        while start < end:
            queued = self.backend.batch_queued
            size = min(end - start, int(queued / max(share, queued / _MOST_SHOTS)))
            yield start, start + size
            start += size

    def _batch(
        self,
        noise: LoadedNoise,
        key: int,
        first_shot: int,
        shots: int,
        wants_records: bool,
        lists: int = LIST_NONE,
    ) -> Batch:
        xp, rows = self.backend.xp, shots * wants_records
        skips_clean = self._skips_clean(noise, wants_records)
        list_capacity = noise.tables.most_queued(shots, skips_clean) if lists else 0
        row_words, num_exp_vals = sum(self.packed.row_words), self.packed.compiled.contents.num_exp_vals
        return Batch(
            tallies=xp.zeros(FIRST_OBSERVABLE + self.packed.tables.num_observables, xp.uint32),
            rows=xp.zeros(rows * row_words, xp.uint64),
            kept=xp.zeros(rows, xp.uint8),
            exp_vals=xp.zeros(rows * num_exp_vals, xp.float64),
            listed=xp.empty(list_capacity, xp.uint32),
            injected=self._no_bits,
            injected_effects=self._no_effects,
            injected_words=0,
            key=np.uint64(key),
            first_shot=first_shot,
            shots=shots,
            wants_records=int(wants_records),
            row_words=row_words,
            num_exp_vals=num_exp_vals,
            lists=lists,
            list_capacity=list_capacity,
            skips_clean=int(skips_clean),
        )

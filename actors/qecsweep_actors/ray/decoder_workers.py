"""CPU decoder processes that serve one GPU actor, on its node.

Back-pressure is the call itself: the owner samples no more until its batch is decoded, and a worker never has
more than two chunks. The owner decodes what no worker can take, so a lost or late one only costs time.
"""

import itertools
import math
import time
from collections import deque
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from qecsweep_actors.ray.capacity import own_node
from qecsweep_actors.ray.embedded import use_real_home
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import Words

CHUNKS_PER_WORKER = 2
CHUNK_SECONDS = 0.05  # long beside a remote call, and short beside a shard
CHUNK_BYTES = 2**21
LEAST_REMOTE_SECONDS = 0.002  # less work than this is not worth a remote call
PROBE_ROWS = 32
COMPILED_DECODERS = 16
REPLACEMENTS_PER_WORKER = 3


def default_decoder_workers() -> int:
    """This node's CPUs per GPU, less the one that drives the GPU."""
    node = own_node()
    return max(node.cpus // max(node.gpus, 1) - 1, 0)


class DecoderWorker:
    def __init__(self) -> None:
        use_real_home()
        self._decoders: dict[int, CompiledStage] = {}

    def load(self, shipped: list[Any], key: int) -> None:
        """The reference is in a list so that Ray fetches the decoder only when asked to."""
        decoder = self._decoders.pop(key, None) or ray.get(shipped[0])
        self._decoders[key] = decoder
        if len(self._decoders) > COMPILED_DECODERS:
            del self._decoders[next(iter(self._decoders))]

    def decode(self, shipped: list[Any], key: int, syndromes: Words) -> tuple[Decoded, float]:
        self.load(shipped, key)
        return _timed(self._decoders[key], syndromes)


@dataclass(slots=True)
class _Shipment:
    """What is known about one decoder."""

    key: int
    shipped: list[Any]
    seconds_per_row: float | None = None


class DecoderWorkers:
    """A `DecoderPool`. Its workers start with its first call, and end with the process that made it."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._starts_left = count * (1 + REPLACEMENTS_PER_WORKER)
        self._starting: dict[Any, Any] = {}  # first call -> worker
        self._ready: list[Any] = []
        self._shipments: WeakKeyDictionary[CompiledStage, _Shipment] = WeakKeyDictionary()
        self._keys = itertools.count()

    def decode(self, decoder: CompiledStage, syndromes: Words) -> Decoded:
        if not self._count:
            return decoder.decode(syndromes)
        if decoder not in self._shipments:
            self._shipments[decoder] = _Shipment(next(self._keys), [ray.put(decoder)])
        shipment = self._shipments[decoder]
        self._start_missing_workers(shipment)
        if shipment.seconds_per_row is None:
            if len(syndromes) <= PROBE_ROWS:
                return decoder.decode(syndromes)
            shipment.seconds_per_row = _timed(decoder, syndromes[:PROBE_ROWS])[1] / PROBE_ROWS
        chunks = self._chunks(syndromes, shipment.seconds_per_row * len(syndromes))
        results = (
            [_timed(decoder, syndromes)] if len(chunks) == 1 else self._spread(decoder, shipment, chunks)
        )
        shipment.seconds_per_row = sum(seconds for _, seconds in results) / len(syndromes)
        return Decoded.joined([decoded for decoded, _ in results], np)

    def _chunks(self, syndromes: Words, seconds: float) -> list[Words]:
        """The same number for each worker, unless there is too little work for all."""
        rounds = math.ceil(max(seconds / CHUNK_SECONDS, syndromes.nbytes / CHUNK_BYTES) / self._count)
        wanted = min(max(rounds * self._count, 2), int(seconds / LEAST_REMOTE_SECONDS), len(syndromes))
        return np.array_split(syndromes, max(wanted, 1))

    def _spread(
        self, decoder: CompiledStage, shipment: _Shipment, chunks: list[Words]
    ) -> list[tuple[Decoded, float]]:
        waiting = deque(range(len(chunks)))
        running: dict[Any, tuple[Any, int]] = {}  # call -> worker and chunk
        results: dict[int, tuple[Decoded, float]] = {}
        while waiting or running:
            self._start_missing_workers(shipment)
            for worker in self._free_places([worker for worker, _ in running.values()])[: len(waiting)]:
                index = waiting.popleft()
                running[worker.decode.remote(shipment.shipped, shipment.key, chunks[index])] = worker, index
            if not running:
                index = waiting.popleft()
                results[index] = _timed(decoder, chunks[index])
                continue
            (call,), _ = ray.wait(list(running))
            worker, index = running.pop(call)
            results[index] = self._result(worker, call) or _timed(decoder, chunks[index])
        return [results[index] for index in range(len(chunks))]

    def _free_places(self, busy: list[Any]) -> list[Any]:
        """Each worker once for every chunk it has room for, the idle ones first."""
        loads = [(worker, sum(other is worker for other in busy)) for worker in self._ready]
        return [worker for depth in range(CHUNKS_PER_WORKER) for worker, load in loads if load <= depth]

    def _result(self, worker: Any, call: Any) -> tuple[Decoded, float] | None:
        """None if the call failed. If the decoder was at fault, the owner's own attempt raises its error."""
        try:
            decoded, seconds = ray.get(call)
        except InputError:
            return None
        except RayError:
            self._ready = [other for other in self._ready if other is not worker]
            return None
        return decoded.map(np.copy), seconds

    def _start_missing_workers(self, shipment: _Shipment) -> None:
        while self._starts_left and len(self._ready) + len(self._starting) < self._count:
            self._starts_left -= 1
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
            worker: Any = ray.remote(DecoderWorker).options(num_cpus=1, scheduling_strategy=here).remote()
            self._starting[worker.load.remote(shipment.shipped, shipment.key)] = worker
        if self._starting:
            for call in ray.wait(list(self._starting), num_returns=len(self._starting), timeout=0)[0]:
                self._ready.append(self._starting.pop(call))


def _timed(decoder: CompiledStage, syndromes: Words) -> tuple[Decoded, float]:
    start = time.perf_counter()
    return decoder.decode(syndromes), time.perf_counter() - start

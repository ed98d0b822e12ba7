"""Relay belief propagation on the GPU. The kernel is built for the graph's shape."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.belief.graph import (
    MAX_MARGINAL,
    MAX_MESSAGE,
    MAX_PRIOR,
    ONE,
    WEIGHT_PARTS,
    TannerGraph,
)
from qecsweep_kernels.decoders.belief.layout import MAX_WIDTH, WARP, Layout
from qecsweep_kernels.decoders.belief.legs import Legs, Relayed
from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.shots.records import DeviceArray

RELAY_SOURCE = Path(__file__).with_name("relay.cu")
_ROWS = 18  # errors to a thread, which then needs about 128 registers
_MAX_REGISTER_ROWS = 36
_RESERVED_BYTES = 1088  # of shared memory, by the driver and the kernel's own variables


class DeviceRelay:
    def __init__(self, graph: TannerGraph, legs: Legs, own_priors: bool, xp: Any) -> None:
        self._xp, card = xp, xp.cuda.Device().attributes
        layout = Layout(graph)
        fitting = card["MaxSharedMemoryPerBlockOptin"] // (4 * layout.slots + _RESERVED_BYTES)
        in_shared = fitting > 0 and layout.slots <= 2**16
        self._threads = _threads_for(graph.num_errors, len(layout.bundles)) if in_shared else 1024
        blocks = max(1, min(fitting, 512 // self._threads)) if in_shared else 1
        self._blocks = blocks * card["MultiProcessorCount"]
        self._shared_bytes = 4 * layout.slots * in_shared
        self._scratch_slots = layout.slots * (not in_shared)
        self._flip_words = graph.flips.shape[1]
        self._places = layout.places(in_shared)
        self.defines = {
            "THREADS": self._threads,
            "BLOCKS": blocks,
            "IN_SHARED": int(in_shared),
            "OWN_PRIORS": int(own_priors),
            "WEIGHT_PARTS": WEIGHT_PARTS,
            "SCALED": int(legs.scaling != ONE),
            "ERRORS": max(1, graph.num_errors),
            "DEGREE": len(layout.errors_with),
            "ERRORS_WITH_EDGE": ",".join(map(str, layout.errors_with)),
            "FIRST_SLOT_OF_EDGE": ",".join(map(str, layout.first_slots)),
            "EDGE_SLOTS": layout.edge_slots,
            "BUNDLES": len(layout.bundles),
            "SHAPE_FIELDS": _shape_fields(layout, in_shared),
            "MAX_WIDTH": MAX_WIDTH,
            "MAX_REGISTER_ROWS": _MAX_REGISTER_ROWS * 512 // max(512, self._threads),
            "MAX_MESSAGE": MAX_MESSAGE,
            "MAX_MARGINAL": MAX_MARGINAL,
            "MAX_PRIOR": MAX_PRIOR,
            "ONE": ONE,
        }
        self._kernel = cuda.load_module(RELAY_SOURCE, self.defines).get_function("relay")
        self._kernel.max_dynamic_shared_size_bytes = self._shared_bytes
        by_error: list[Any] = [graph.priors, graph.salts, graph.weights, graph.classes, graph.flips]
        by_error.append(np.arange(graph.num_errors, dtype=np.int32))
        tables = np.array(legs, np.int32), *_check_tables(graph, layout, self._places, in_shared)
        self._tables = [xp.asarray(table) for table in (*tables, *map(self._placed, by_error))]

    def run(
        self,
        syndromes: DeviceArray,
        queue: DeviceArray,
        bounds: DeviceArray,
        weights: DeviceArray,
        found: Relayed,
    ) -> None:
        """Decode the rows in `queue`, blank so far in `found`. `weights` has each shot's own, or no rows."""
        xp = self._xp
        if not (blocks := min(self._blocks, -(-len(queue) // 2))):
            return
        arguments = (
            *(syndromes, np.int64(syndromes.strides[0] // 8), queue, np.int32(len(queue))),
            *(xp.zeros(1, np.int32), bounds, *self._tables, np.int32(self._flip_words)),
            *(xp.empty(blocks * self._scratch_slots + 1, np.uint32), weights, found.predictions),
            *(found.corrections, np.int32(2 * found.corrections.shape[1])),
            *(
                found.marginals,
                np.int32(found.marginals.shape[1]),
                found.weights,
                found.disputed,
                found.iterations,
            ),
        )
        self._kernel((blocks,), (self._threads,), arguments, shared_mem=self._shared_bytes)

    def _placed(self, values: NDArray[Any]) -> NDArray[Any]:
        placed = np.zeros((len(values) + self._threads, *values.shape[1:]), values.dtype)
        placed[self._places] = values
        return placed


def _threads_for(num_errors: int, num_bundles: int) -> int:
    needed = WARP * max(1, -(-num_errors // (WARP * _ROWS)))
    if not 256 < needed <= 512:
        return min(512, 1 << (needed - 1).bit_length())
    # The block has a multiprocessor to itself, so a warp that is left without a bundle is lost time.
    return min(512, 384, key=lambda threads: -(-num_bundles * WARP // threads) * threads)


def _shape_fields(layout: Layout, in_shared: bool) -> str:
    """The initializers of checks.cuh's `SHAPES`."""
    shapes, first_bundle, first_word = [], 0, 0
    for (width, parts), bundles in groupby(layout.bundles, lambda bundle: (bundle.width, bundle.parts)):
        count = len(list(bundles))
        shapes.append(f"{{{first_bundle},{first_bundle + count},{first_word},{width},{parts}}}")
        first_bundle += count
        first_word += count * WARP * width // (2 if in_shared else 1)
    return ",".join(shapes)


def _check_tables(
    graph: TannerGraph, layout: Layout, places: NDArray[np.int64], in_shared: bool
) -> tuple[NDArray[Any], ...]:
    reads = layout.reads(places, in_shared)
    words = [table[::2] | table[1::2] << 16 for table in reads] if in_shared else reads
    codes = np.full((len(layout.bundles), WARP), -1, np.int32)
    for row, bundle in zip(codes, layout.bundles, strict=True):
        own = np.repeat(graph.detectors[bundle.checks], bundle.parts)
        row[: len(own)] = own
    return np.concatenate(words).astype(np.uint32), codes

"""Relay belief propagation on the GPU. The kernel is built for the graph's shape."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.belief.banks import WARP
from qecsweep_kernels.decoders.belief.graph import (
    MAX_MARGINAL,
    MAX_MESSAGE,
    MAX_PRIOR,
    MAX_WEIGHT,
    ONE,
    SCALE_SHIFT,
    WEIGHT_PARTS,
    TannerGraph,
)
from qecsweep_kernels.decoders.belief.joining import UNSATISFIED_WEIGHT
from qecsweep_kernels.decoders.belief.layout import MAX_WIDTH, Layout, layout_of
from qecsweep_kernels.decoders.belief.legs import Legs, Relayed
from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.shots.records import DeviceArray

RELAY_SOURCE = Path(__file__).with_name("relay.cu")
_ROWS = 18  # errors to a thread, which then needs about 128 registers
_MOST_ROWS = 24  # of a block that works alone. A team's has fewer registers to spare
_TEAM_ROWS = 18
_MAX_REGISTER_ROWS = 36
_PATCH_BYTES = 16  # for each check
_RESERVED_BYTES = 1344  # of shared memory, by the driver and the kernel's own variables


class DeviceRelay:
    def __init__(self, graph: TannerGraph, legs: Legs, own_priors: bool, xp: Any) -> None:
        self._xp, card = xp, xp.cuda.Device().attributes
        room, processors = card["MaxSharedMemoryPerBlockOptin"] - _RESERVED_BYTES, card["MultiProcessorCount"]
        most_slots = min(room // 4, 2**16)
        fitted = layout_of(graph, most_slots, 512 * _MOST_ROWS, 1) or layout_of(
            graph, most_slots, 512 * _TEAM_ROWS, processors
        )
        layout, in_shared = fitted or Layout(graph, 1, banked=False), fitted is not None
        self._threads = _threads_for(layout.num_places, len(layout.bundles)) if in_shared else 1024
        self._patch_bytes = _PATCH_BYTES * graph.num_checks
        patches_in_shared = in_shared and layout.team == 1 and 4 * layout.slots + self._patch_bytes <= room
        self._shared_bytes = 4 * layout.slots * in_shared + self._patch_bytes * patches_in_shared
        fitting = (room + _RESERVED_BYTES) // (self._shared_bytes + _RESERVED_BYTES)
        blocks = max(1, min(fitting, 512 // self._threads))
        self._team, self._teams = layout.team, blocks * processors // layout.team
        self._scratch_slots = layout.slots * (not in_shared)
        self._boxes = layout.team * (WARP * len(layout.bundles) + 2) * (layout.team > 1)
        self._flip_words, self._scale = graph.flips.shape[1], np.int32(graph.scale)
        words, detectors, partners = _check_tables(graph, layout, in_shared)
        self.defines = {
            "THREADS": self._threads,
            "BLOCKS": blocks,
            "IN_SHARED": int(in_shared),
            "OWN_PRIORS": int(own_priors),
            "WEIGHT_PARTS": WEIGHT_PARTS,
            "SCALED": int(legs.scaling != ONE),
            "TEAM": layout.team,
            "PARTNERS": partners.shape[1],
            "PATCHES_IN_SHARED": int(patches_in_shared),
            "UNSATISFIED_WEIGHT": UNSATISFIED_WEIGHT,
            "CHECKS": graph.num_checks,
            "ALL_ERRORS": graph.num_errors,
            "ERRORS": layout.num_places,
            "BLOCK_WORDS": words.shape[1],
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
            "MAX_WEIGHT": MAX_WEIGHT,
            "SCALE_SHIFT": SCALE_SHIFT,
            "ONE": ONE,
        }
        self._kernel = cuda.load_module(RELAY_SOURCE, self.defines).get_function("relay")
        self._kernel.max_dynamic_shared_size_bytes = self._shared_bytes
        tables = np.array(legs, np.int32), graph.detectors, words, detectors, partners
        self._tables = [
            xp.asarray(table) for table in (*tables, *_error_tables(graph, layout, self._threads))
        ]

    def run(
        self,
        syndromes: DeviceArray,
        queue: DeviceArray,
        bounds: DeviceArray,
        priors: DeviceArray | None,
        found: Relayed,
    ) -> None:
        """Decode the rows in `queue`, blank so far in `found`. `priors` are as in `TakesPriors`."""
        assert (priors is not None) == self.defines["OWN_PRIORS"]
        xp = self._xp
        if not (teams := min(self._teams, -(-len(queue) // 2))):
            return
        arguments = (
            *(syndromes, np.int64(syndromes.strides[0] // 8), queue, np.int32(len(queue))),
            *(xp.zeros(1, np.int32), bounds, *self._tables, np.int32(self._flip_words)),
            xp.empty(teams * self._scratch_slots + 1, np.uint32),
            xp.empty(teams * self._patch_bytes, np.uint8),
            xp.zeros(teams * self._boxes + 1, np.uint64),
            *(bounds if priors is None else priors, self._scale, found.predictions),
            *(found.corrections, np.int32(2 * found.corrections.shape[1])),
            *(
                found.marginals,
                np.int32(found.marginals.shape[1]),
                found.weights,
                found.disputed,
                found.iterations,
            ),
        )
        # A RawModule's own switch for this would also link CUDA's device runtime, which nothing here needs.
        options = {"shared_mem": self._shared_bytes, "enable_cooperative_groups": self._team > 1}
        self._kernel.kernel((teams * self._team,), (self._threads,), arguments, **options)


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


def _check_tables(graph: TannerGraph, layout: Layout, in_shared: bool) -> list[NDArray[Any]]:
    """By block: the slot numbers, and each piece's detector and partners."""
    reads = np.array([np.concatenate(block.reads) for block in layout.blocks])
    words = (reads[:, ::2] | reads[:, 1::2] << 16 if in_shared else reads).reshape(layout.team, -1)
    detectors = np.r_[graph.detectors, -1][np.array([block.checks for block in layout.blocks])]
    return [
        words.astype(np.uint32),
        *(np.ascontiguousarray(table, np.int32) for table in (detectors, layout.partners)),
    ]


def _error_tables(graph: TannerGraph, layout: Layout, threads: int) -> list[NDArray[Any]]:
    """By block and place, in whole rows. The last has the graph's numbers."""
    errors = np.array([block.errors for block in layout.blocks], np.int32)
    numbers = np.pad(errors, ((0, 0), (0, -layout.num_places % threads)), constant_values=-1).ravel()
    tables: list[Any] = [
        graph.priors,
        graph.salts,
        graph.weights,
        graph.classes,
        graph.flips,
        graph.padded_checks(-1),
    ]
    return [*(table[numbers] for table in tables), numbers]

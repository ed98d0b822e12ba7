"""The branch cache: per pattern of signs, the explored part of the core's tree of Born probabilities.

A node is two words: a threshold (a draw below it gives outcome 1) or an expectation value, then the numbers
of its two children, 0 where unexplored. A shot walks the tree with its own draws, so what the cache holds
changes the time taken and never a result.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from qecsweep_kernels.sampler.compiler.core import Measure
from qecsweep_kernels.sampler.tables.packed import PackedCircuit
from qecsweep_kernels.sampler.tables.thresholds import CERTAIN
from qecsweep_kernels.shots.records import DeviceArray

MAX_PROBES = 16
BYTES_PER_NODE = 32  # with its share of the keys
# Amplitudes, their squares and the nodes of a terminal core, with the temporaries between them.
TERMINAL_BYTES_PER_AMPLITUDE = 56


class Tree(NamedTuple):
    nodes: DeviceArray  # uint64
    links: DeviceArray  # the same memory as uint32; after the nodes, each slot's root
    keys: DeviceArray  # each slot's sign words
    used: DeviceArray  # one uint32. Node 0 is never used
    capacity: int
    slot_mask: int


def empty_tree(xp: Any, packed: PackedCircuit, size_bytes: int) -> Tree:
    """Half of the bytes go to nodes, and at most half to keys."""
    sign_words = packed.tables.first_filter_word
    size_bytes *= packed.tables.num_readings > 0
    slots = 1 << max(1, (size_bytes // (16 * sign_words + 8)).bit_length()) - 1
    return _allocate(xp, max(1, size_bytes // BYTES_PER_NODE), slots, sign_words)


def _allocate(xp: Any, capacity: int, slots: int, sign_words: int) -> Tree:
    nodes = xp.zeros(2 * capacity + -(-slots // 2), xp.uint64)
    keys = xp.zeros(slots * sign_words, xp.uint64)
    return Tree(nodes, nodes.view(xp.uint32), keys, xp.ones(1, xp.uint32), capacity, slots - 1)


def whole_tree(xp: Any, packed: PackedCircuit, weights: DeviceArray) -> Tree:
    """Every branch of a terminal core, in heap order, from the squared amplitudes before it measures."""
    measures = [step for step in packed.compiled.core.steps if isinstance(step, Measure)]
    weights = weights[_leaf_order(xp, measures)].reshape(1 << len(measures), -1).sum(axis=1)
    tree = _allocate(xp, 1 << len(measures), 1, packed.tables.first_filter_word)
    tree.used[0] = tree.capacity
    tree.links[4 * tree.capacity] = 1
    for reading in reversed(range(len(measures))):
        zero, one = weights[0::2], weights[1::2]
        weights = zero + one
        # As a simulation would: from the rarer branch, so that a tiny chance survives on either side.
        rarer = xp.minimum(zero, one) / xp.maximum(weights, 1e-300)
        threshold = (rarer * (rarer >= packed.tables.lightest_branch) * 2.0**64).astype(xp.uint64)
        nodes = tree.nodes[2 << reading : 4 << reading]
        nodes[0::2] = xp.where(one > zero, ~threshold, threshold)
        if reading + 1 < len(measures):
            left = xp.arange(2 << reading, 4 << reading, 2, dtype=xp.uint64)
            nodes[1::2] = left | (left + xp.uint64(1)) << xp.uint64(32)
    return tree


def _leaf_order(xp: Any, measures: list[Measure]) -> DeviceArray:
    """Indices of the amplitudes, sorted by outcomes. The map is linear, so it is undone on a basis."""
    basis = [1 << qubit for qubit in range(measures[-1].width - 1)]
    for measure in reversed(measures):
        basis = [index ^ measure.partner * ((index & measure.z).bit_count() & 1) for index in basis]
        basis.append(measure.partner)
    order = xp.zeros(1 << len(basis), xp.int32)
    for bit, index in enumerate(basis):
        order[1 << bit : 2 << bit] = order[: 1 << bit] ^ index
    return order


def first_path(tree: Tree) -> Iterator[tuple[int, bool]]:
    """The thresholds of the first shot ever simulated, and whether each is certain."""
    node = 1 if int(tree.used[0]) > 1 and tree.capacity > 1 else 0
    while node:
        threshold, children = tree.nodes[2 * node : 2 * node + 2].tolist()
        yield threshold, threshold in (0, CERTAIN)
        zero, one = children & 0xFFFFFFFF, children >> 32
        node = (one if threshold else zero) if zero and one else zero or one

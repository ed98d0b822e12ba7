"""The memory in which a warp matches its shots. It is linear in the graph and in the *capacity*.

That is the most defects of a shot. A shot that needs more of anything overflows, and starts again with more.
"""

# How many of each a warp may have, for each defect of its capacity.
PER_DEFECT = {"IDS_PER_DEFECT": 2, "FORKS_PER_DEFECT": 12, "CAUSES_PER_DEFECT": 4}
LANES = 32
LEAST_CAPACITY = 64
ZEROED = ("claims", "discounts")  # the arrays that must start as zeros
_ENTRIES_PER_DEFECT = 8  # of the queue


def first_capacity(nodes: int) -> int:
    return max(nodes // 6, LEAST_CAPACITY)


def check_capacity(capacity: int, width: int) -> None:
    if PER_DEFECT["FORKS_PER_DEFECT"] * capacity * width >= 2**31:
        raise MemoryError("A shot's paths do not fit the matching kernel's 31-bit indices.")


def column_capacity(capacity: int) -> int:
    """Of one lane's column of the queue."""
    return _ENTRIES_PER_DEFECT * capacity // LANES


def scratch_bytes(nodes: int, discounted_edges: int, weight_bytes: int, capacity: int) -> dict[str, int]:
    """Of each array, by the kernel's parameter and in its order."""
    ids, forks, causes = (count * capacity for count in PER_DEFECT.values())
    return {
        "claims": 4 * weight_bytes * nodes,
        "discounts": 4 * discounted_edges,
        "vertices": 8 * weight_bytes * ids,
        "links": 48 * ids,
        "members": 4 * capacity,
        "forks": 8 * forks,
        "far_entries": 2 * weight_bytes * column_capacity(capacity) * LANES,
        "causes": 4 * causes,
    }

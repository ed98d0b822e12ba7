"""What the cluster has at this moment, and how many actors to ask of it."""

from dataclasses import dataclass
from typing import Any

import ray

from qecsweep_actors.ray.cluster import Cluster, Request
from qecsweep_kernels.hardware.devices import Device


@dataclass(frozen=True, slots=True)
class Capacity:
    nodes: frozenset[str]
    cpus: int
    gpus: int

    def slots(self, device: Device) -> int:
        return self.gpus if device == "gpu" else self.cpus


def current_capacity() -> Capacity:
    return _capacity([node for node in ray.nodes() if node["Alive"]])  # type: ignore[no-untyped-call]


def own_node() -> Capacity:
    node_id = ray.get_runtime_context().get_node_id()
    return _capacity([node for node in ray.nodes() if node["NodeID"] == node_id])  # type: ignore[no-untyped-call]


def _capacity(nodes: list[dict[str, Any]]) -> Capacity:
    cpus, gpus = (sum(int(node["Resources"].get(name, 0)) for node in nodes) for name in ("CPU", "GPU"))
    return Capacity(frozenset(node["NodeID"] for node in nodes), cpus, gpus)


def actors_wanted(request: Request, cluster: Cluster, usable_slots: int, backlog: bool) -> int:
    """Actors that fit nowhere yet are the demand that Ray's autoscaler sees, and the first on a new node."""
    if request.workers is not None:
        return request.workers
    if cluster.is_private or not (backlog or usable_slots <= 0):
        return max(usable_slots, 0)
    return max(usable_slots, 0) + max(1, usable_slots // 4)

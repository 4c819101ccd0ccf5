"""What the joined Ray cluster has, or can scale up to."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from confide.config import read_yaml
from confide.conversation import ConfideError

UNLIMITED_NODES = 1000
Node = tuple[dict[str, float], int]  # its resources, and how many such nodes there can be


def node_kinds() -> list[Node]:
    """The groups that the cluster can scale up to, or else its live nodes. Ray does not report the former."""
    import ray

    file = Path(os.environ.get("CONFIDE_NODE_GROUPS") or "~/ray_bootstrap_config.yaml").expanduser()
    config = read_yaml(file) if file.exists() else {}
    if groups := config.get("available_node_types"):
        most = {name: each.get("max_workers", UNLIMITED_NODES) for name, each in groups.items()}
        return [
            (each["resources"], 1 if name == config.get("head_node_type") else most[name])
            for name, each in groups.items()
        ]
    return [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]]


def has_gpus() -> bool:
    return any(count and resources.get("GPU") for resources, count in node_kinds())


def room_for(needs: dict[str, float], what: str) -> int:
    """How many fit at once. Ray would wait for ever on something that fits no node."""

    def fitting(resources: dict[str, float], name: str, amount: float) -> int:
        # A share of a GPU cannot be made up from two.
        per_unit = math.floor(1 / amount + 1e-9) if name == "GPU" and amount < 1 else 1 / amount
        return math.floor(resources.get(name, 0) * per_unit + 1e-9)

    kinds = node_kinds()
    wanted = {name: amount for name, amount in needs.items() if amount}
    if not wanted:
        return UNLIMITED_NODES
    if room := sum(count * min(fitting(resources, *each) for each in wanted.items()) for resources, count in kinds):
        return room
    asked = " and ".join(f"{amount:g} {name}" for name, amount in wanted.items())
    most = " and ".join(f"{max((r.get(name, 0) for r, n in kinds if n), default=0):g} {name}" for name in wanted)
    raise ConfideError(f"{what} asks for {asked}, and no node of this cluster can have that; the most is {most}")


def require_room(deployments: Sequence[tuple[str, dict[str, float], int]]) -> None:
    """Each has a name, what one replica needs, and how many replicas must run."""
    for name, needs, replicas in deployments:
        if (room := room_for(needs, f"the {name} deployment")) < replicas:
            raise ConfideError(f"the {name} deployment needs {replicas} replicas, and this cluster can hold {room}")
    for resource in ("CPU", "GPU"):
        asked = sum(needs[resource] * replicas for _, needs, replicas in deployments)
        if asked > (most := sum(kind.get(resource, 0) * count for kind, count in node_kinds())) + 1e-9:
            raise ConfideError(f"the deployments ask for {asked:g} {resource}s in all; this cluster can have {most:g}")

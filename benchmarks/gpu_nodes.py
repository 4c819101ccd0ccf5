"""A CPU head and nodes of one logical GPU, on this machine and on loopback. As a program, it runs them."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cluster.local_ray import FAST, OBJECT_STORE_BYTES, PRIVATE, private_environment


@contextlib.contextmanager
def gpu_nodes(folder: Path, head_cpus: int, count: int, *, apart: bool = True) -> Iterator[SimpleNamespace]:
    """Nodes that are `apart` have a home of their own, and no corpora."""
    own = {"CONFIDE_HOME": str(folder / "home"), "CONFIDE_DATA": str(folder / "none")} if apart else {}
    command = [sys.executable, "-m", "benchmarks.gpu_nodes", str(head_cpus), str(count)]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], env=os.environ | own, text=True, **pipes) as process:
        address, token, ids = json.loads(next(process.stdout or iter([])))
        yield SimpleNamespace(
            ids=ids,
            home=folder / "home",
            pid=process.pid,
            joining=[f"--address={address}", f"--storage={folder / 'storage'}"],
            env=FAST | PRIVATE | {"RAY_AUTH_TOKEN": token, "RAY_ADDRESS": address},
            kill=lambda node: print(node, file=process.stdin, flush=True),
        )


def _run(head_cpus: int, count: int) -> None:
    """Prints how to join, then kills each node that is named on its input."""
    with private_environment():
        from ray.cluster_utils import Cluster

        shared: Any = {"resources": {"TPU": 0}, "object_store_memory": OBJECT_STORE_BYTES, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": head_cpus, **shared})
        try:
            nodes = {n.node_id: n for n in [cluster.add_node(num_cpus=1, num_gpus=1, **shared) for _ in range(count)]}
            print(json.dumps([cluster.address, os.environ["RAY_AUTH_TOKEN"], list(nodes)]), flush=True)
            for line in sys.stdin:
                cluster.remove_node(nodes[line.strip()], allow_graceful=False)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    _run(*map(int, sys.argv[1:]))

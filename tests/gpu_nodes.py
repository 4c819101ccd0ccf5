"""Runs a CPU head and three nodes of one logical GPU. Prints how to join, then kills each node named on its input."""

import json
import os
import sys

from cluster.local_ray import OBJECT_STORE_BYTES, private_environment

with private_environment():
    from ray.cluster_utils import Cluster

    shared = {"resources": {"TPU": 0}, "object_store_memory": OBJECT_STORE_BYTES, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **shared})
    try:
        nodes = {node.node_id: node for node in [cluster.add_node(num_cpus=1, num_gpus=1, **shared) for _ in range(3)]}
        print(json.dumps([cluster.address, os.environ["RAY_AUTH_TOKEN"], list(nodes)]), flush=True)
        for line in sys.stdin:
            cluster.remove_node(nodes[line.strip()], allow_graceful=False)
    finally:
        cluster.shutdown()

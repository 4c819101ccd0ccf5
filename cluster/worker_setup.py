"""Runs first in every worker of a local cluster."""

from typing import Any

from ray._common import tls_utils


def keep_to_loopback() -> None:
    """Each Serve replica listens for the others on every interface, and Ray has no setting for it."""
    add_port = tls_utils.add_port_to_grpc_server

    def add_loopback_port(server: Any, address: str) -> Any:
        return add_port(server, address.replace("[::]", "127.0.0.1"))

    tls_utils.add_port_to_grpc_server = add_loopback_port

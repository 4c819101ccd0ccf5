"""What the command tells every API replica, through Ray's key-value store."""

import secrets

from ray.experimental import internal_kv

from confide.config import Config
from deployments.config import ServiceConfig

POLL_SECONDS = 0.5
_KEY = b"confide:state"


class State(Config):
    graph: str = "graph"  # the Serve application whose stages answer
    draining: bool = False
    config: ServiceConfig | None = None  # none where a Serve config deployed the service

    @classmethod
    def read(cls) -> "State":
        return cls.model_validate_json(internal_kv._internal_kv_get(_KEY) or "{}")

    def publish(self) -> None:
        internal_kv._internal_kv_put(_KEY, self.model_dump_json().encode())


def note_busy(graph: str) -> None:
    """An API replica keeps saying so while it has turns under way on a graph that it has left."""
    internal_kv._internal_kv_put(f"confide:busy:{graph}", secrets.token_bytes(8))


def last_busy(graph: str) -> bytes | None:
    note: bytes | None = internal_kv._internal_kv_get(f"confide:busy:{graph}")
    return note

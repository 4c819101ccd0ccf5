"""Confide: an empathetic conversation service."""

from typing import TYPE_CHECKING, Any

from confide.conversation import ConfideError
from confide.offline import silence_libraries

if TYPE_CHECKING:
    from confide.pipeline.listener import Listener

__all__ = ["ConfideError", "Listener"]

silence_libraries()


def __getattr__(name: str) -> Any:
    """Imports `Listener` on demand: every replica and every command imports this package."""
    if name != "Listener":
        raise AttributeError(f"module 'confide' has no attribute {name!r}")
    from confide.pipeline.listener import Listener

    return Listener

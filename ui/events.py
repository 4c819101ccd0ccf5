"""What the tabs' event handlers share."""

from collections.abc import Mapping
from typing import Any

from gradio.components import Component

Values = Mapping[Component, Any]
Updates = dict[Any, Any]
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


def enabled_in_browser(*conditions: str) -> str:
    """JavaScript that enables each output button on a condition, which may read the one input as `state`."""
    updates = ", ".join(f'{{__type__: "update", interactive: {condition}}}' for condition in conditions)
    return f"state => [{updates}]" if len(conditions) > 1 else f"state => ({updates})"

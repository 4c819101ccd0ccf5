"""Keeps Gradio from remembering anything: it would copy every input and output into a session on the server."""

from copy import copy
from typing import Any

import gradio as gr
from gradio.state_holder import SessionState, StateHolder


class NoSessions(StateHolder):
    """Each step of an event gets a session of its own, which nothing holds afterwards.

    So `gr.State` does not work, and an input is checked against the settings that its component was built with.
    """

    def __init__(self, page: gr.Blocks) -> None:
        super().__init__()
        self.set_blocks(page)
        self._blank = SessionState(page)  # building one describes every component, which is too slow for each step

    def __getitem__(self, session_id: str) -> SessionState:
        session = copy(self._blank)
        session.blocks_config, session.config_values, session.state_data = copy(self._blank.blocks_config), {}, {}
        return session


def in_browser(value: Any) -> gr.JSON:
    """State that the browser holds, and sends with each event."""
    return gr.JSON(value, visible=False)

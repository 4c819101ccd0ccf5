"""The deployment that serves the Gradio page."""

from pathlib import Path

from starlette.types import ASGIApp

from deployments.access import api_key, guard_access
from deployments.config import GRAPH, RETRIEVAL, ServiceConfig


class WebUi:
    def __init__(self, config: ServiceConfig) -> None:
        self._config = config

    def __serve_build_asgi_app__(self) -> ASGIApp:
        from ui.page import build_app  # only this replica pays for importing Gradio

        config = self._config
        ratings = Path(config.ratings) if config.ratings else None
        return guard_access(build_app(config.url, api_key(), [GRAPH, RETRIEVAL, *config.models], ratings), config)

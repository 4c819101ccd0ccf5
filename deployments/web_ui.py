"""The deployment that serves the Gradio page."""

from starlette.types import ASGIApp

from deployments.access import api_key, guard_access
from deployments.config import ServiceConfig


class WebUi:
    def __init__(self, config: ServiceConfig) -> None:
        self._config = config

    def __serve_build_asgi_app__(self) -> ASGIApp:
        from ui.page import build_app  # only this replica pays for importing Gradio

        return guard_access(build_app(self._config.url, api_key(), ["confide", *self._config.models]), self._config)

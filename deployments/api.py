"""The ingress deployment: runs the turn over handles to the other deployments."""

from collections.abc import AsyncGenerator
from typing import Any

from starlette.types import ASGIApp

from confide.conversation import Chat, Finish, Responder, Trace
from confide.pipeline.guarded import Guarded
from confide.pipeline.trained_model import TrainedModel
from confide.pipeline.turn import Analyzer, Graph
from deployments.access import guard_access
from deployments.config import ServiceConfig
from deployments.openai_api import ServedModel, build_app


class Api:
    def __init__(self, config: ServiceConfig, controls: dict[str, dict[str, list[str]]], **handles: Any) -> None:
        self._config = config
        self._generate = handles["generator"].options(method_name="generate", stream=True)
        analyzer = Analyzer(
            handles["encoder"].encode.remote,
            handles["classifier"].classify.remote,
            handles["length"].min_tokens.remote,
            handles["retriever"].retrieve.remote,
            handles["gate"].wants_knowledge.remote,
            handles["knowledge"].search.remote,
        )
        responders: dict[str, Responder] = {"confide": Graph(analyzer, self._stream)}
        responders |= {name: TrainedModel(handles[f"model-{name}"].reply.remote) for name in controls}
        self._models = {
            name: ServedModel(Guarded(each, handles["guard"].check.remote, config.crisis), controls.get(name, {}))
            for name, each in responders.items()
        }

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return guard_access(build_app(self._models), self._config)

    async def _stream(self, chat: Chat, trace: Trace) -> AsyncGenerator[str | Finish, None]:
        response = self._generate.remote(chat, trace)
        try:
            async for event in response:
                yield event
        finally:
            response.cancel()  # frees the engine's slot if the client has gone

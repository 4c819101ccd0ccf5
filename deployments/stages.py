"""The stages of one bundle as the API calls them: timed, and never waited for without end."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from ray import serve

from confide.conversation import Chat, Finish, StageDown, Trace
from confide.pipeline.turn import Analyzer, Graph
from deployments.metrics import timed

OPTIONAL_SECONDS = 5  # for a stage that a reply can do without; a new replica takes longer


def remote(stage: str, method: Any, seconds: float) -> Callable[..., Awaitable[Any]]:
    async def call(*arguments: Any) -> Any:
        with timed(stage):
            response = method.remote(*arguments)
            try:
                async with asyncio.timeout(seconds):
                    return await response
            except Exception as error:  # its message could quote the conversation
                response.cancel()
                raise StageDown(f"{stage} failed with {type(error).__name__}") from None

    return call


class Stages:
    def __init__(self, application: str, seconds: float) -> None:
        def stage(name: str, method: str, patience: float = OPTIONAL_SECONDS) -> Callable[..., Awaitable[Any]]:
            return remote(name, serve.get_deployment_handle(name, application).options(method_name=method), patience)

        self.application, self._seconds = application, seconds
        self.turns = 0  # under way
        self._generator = serve.get_deployment_handle("generator", application)
        self._generator = self._generator.options(method_name="generate", stream=True)
        self.check = stage("guard", "check", seconds)
        analyzer = Analyzer(
            stage("encoder", "encode", seconds),
            stage("classifier", "classify"),
            stage("length", "min_tokens"),
            stage("retriever", "retrieve"),
            stage("gate", "wants_knowledge"),
            stage("knowledge", "search"),
        )
        self.graph = Graph(analyzer, self._generate)

    async def _generate(self, chat: Chat, trace: Trace) -> AsyncGenerator[str | Finish, None]:
        response: Any = self._generator.remote(chat, trace)
        deadline, event = asyncio.get_running_loop().time() + self._seconds, None
        try:
            with timed("generator"):
                while not isinstance(event, Finish):
                    async with asyncio.timeout_at(deadline):
                        event = await anext(response)
                    yield event
        finally:
            if not isinstance(event, Finish):
                response.cancel()  # frees the engine's slot if the client has gone

"""The ingress deployment: runs the turn over the stages of whichever bundle is current."""

import contextlib
import threading
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any

from starlette.types import ASGIApp

from confide.conversation import Chat, Event, Responder, StageDown, Trace
from confide.pipeline.approved import ApprovedReplies
from confide.pipeline.guarded import Guarded
from confide.pipeline.trained_model import TrainedModel
from confide.pipeline.turn import CONTROLS
from deployments.access import guard_access
from deployments.admission import Door
from deployments.config import GRAPH, RETRIEVAL, ServiceConfig
from deployments.openai_api import ServedModel, build_app
from deployments.stages import Stages, remote
from deployments.state import POLL_SECONDS, State


class _Current:
    """Looks its responder up for each turn, so that a turn has one bundle's stages from start to end."""

    def __init__(self, responder: Callable[[], Responder]) -> None:
        self._responder = responder

    async def analyze(self, chat: Chat) -> Trace:
        return await self._responder().analyze(chat)

    async def respond(self, chat: Chat) -> AsyncGenerator[Event, None]:
        async with contextlib.aclosing(self._responder().respond(chat)) as events:
            async for event in events:
                yield event


class Api:
    def __init__(self, config: ServiceConfig, controls: dict[str, dict[str, list[str]]], **models: Any) -> None:
        self._config, self._stages = config, list[Stages]()
        self._door = Door(config.capacity, config.limits.requests_per_minute)
        asleep = config.deployments.generator.min_replicas == 0
        self._models = {
            GRAPH: ServedModel(self._guarded(lambda stages: stages.graph), CONTROLS, may_sleep=asleep),
            RETRIEVAL: ServedModel(
                self._guarded(lambda stages: ApprovedReplies(stages.graph.analyze, config.retrieval))
            ),
        }
        for name, allowed in controls.items():
            model = TrainedModel(remote(name, models[f"model-{name}"].reply, config.limits.seconds))
            self._models[name] = ServedModel(self._guarded(lambda _, model=model: model), allowed)  # type: ignore[misc]
        threading.Thread(target=self._follow_state, daemon=True).start()

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return guard_access(build_app(self._models, self._door), self._config)

    def _guarded(self, responder_of: Callable[[Stages], Responder]) -> Responder:
        def current() -> Responder:
            for stages in self._stages:
                return Guarded(responder_of(stages), stages.check, self._config.crisis)
            raise StageDown("the graph is not deployed yet")

        return _Current(current)

    def _follow_state(self) -> None:
        while True:
            with contextlib.suppress(Exception):  # until Ray's head answers and the graph exists, nothing changes
                state = State.read()
                self._door.draining = state.draining
                if state.graph not in [each.application for each in self._stages]:
                    self._stages = [Stages(state.graph, self._config.limits.seconds)]
            time.sleep(POLL_SECONDS)

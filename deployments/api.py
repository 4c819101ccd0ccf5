"""The ingress deployment: runs the turn over the stages of whichever bundle is current."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any

from ray import serve
from starlette.types import ASGIApp

from confide.conversation import Chat, Event, Responder, StageDown, Trace
from confide.pipeline.approved import ApprovedReplies
from confide.pipeline.guarded import Guarded
from confide.pipeline.trained_model import TrainedModel
from confide.pipeline.turn import CONTROLS
from deployments.access import guard_access
from deployments.admission import Door
from deployments.config import GRAPH, RETRIEVAL, ServiceConfig
from deployments.errors import logger
from deployments.openai_api import ServedModel, build_app
from deployments.stages import Stages, remote
from deployments.state import POLL_SECONDS, State, note_busy


class _Current:
    """Looks its responder up for each turn, so that a turn has one bundle's stages from start to end."""

    def __init__(self, responder: Callable[[], contextlib.AbstractContextManager[Responder]]) -> None:
        self._responder = responder

    async def analyze(self, chat: Chat) -> Trace:
        with self._responder() as responder:
            return await responder.analyze(chat)

    async def respond(self, chat: Chat) -> AsyncGenerator[Event, None]:
        with self._responder() as responder:
            async with contextlib.aclosing(responder.respond(chat)) as events:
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
        self._following = asyncio.get_running_loop().create_task(self._follow_state())

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return guard_access(build_app(self._models, self._door), self._config)

    def _guarded(self, responder_of: Callable[[Stages], Responder]) -> Responder:
        @contextlib.contextmanager
        def current() -> Iterator[Responder]:
            if not self._stages:
                raise StageDown("the graph is not deployed yet")
            stages = self._stages[0]
            stages.turns += 1
            try:
                yield Guarded(responder_of(stages), stages.check, self._config.crisis)
            finally:
                stages.turns -= 1

        return _Current(current)

    async def _follow_state(self) -> None:
        while True:
            try:
                self._take_up(await asyncio.to_thread(State.read))
            except Exception as error:  # until Ray's head answers and the graph exists, nothing changes
                logger.warning("Cannot reach the graph: %r", error)
            await asyncio.sleep(POLL_SECONDS)

    def _take_up(self, state: State) -> None:
        """`self._stages` has the current ones, and then any that were left with turns under way."""
        if not self._stages and state.graph != State().graph and state.graph not in serve.status().applications:
            State().publish()  # what an earlier service of this cluster left behind
            return
        self._door.draining = state.draining
        self._stages = [*self._stages[:1], *(each for each in self._stages[1:] if each.turns)]
        for each in self._stages[1:]:
            note_busy(each.application)
        if not self._stages or state.graph != self._stages[0].application:
            self._stages = [Stages(state.graph, self._config.limits.seconds), *self._stages]

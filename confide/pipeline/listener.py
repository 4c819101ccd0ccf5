"""The whole turn in this process, without Ray."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from confide.bundle import Bundle
from confide.conversation import Chat, ConfideError, Event, Reply, Responder, Trace, collect
from confide.generation.engine import EngineConfig
from confide.generation.generator import generator_class
from confide.pipeline.crisis_texts import CrisisMessages
from confide.pipeline.guarded import Guarded
from confide.pipeline.request import BadRequest, ChatRequest, bad_request, check_controls
from confide.pipeline.turn import CONTROLS, Analyzer, Graph
from confide.retrieval.knowledge import KnowledgeSearch
from confide.retrieval.replies import ReplyIndex
from confide.understanding.encoder import Encoder
from confide.understanding.guard import Guard
from confide.understanding.heads import Classifier, KnowledgeGate, LengthPredictor

T = TypeVar("T")
Messages = str | Sequence[Mapping[str, Any]]


def local_analyzer(bundle: Bundle) -> Analyzer:
    return Analyzer(
        Encoder(bundle).encode,
        Classifier(bundle).classify,
        LengthPredictor(bundle).min_tokens,
        ReplyIndex(bundle).retrieve,
        KnowledgeGate(bundle).wants_knowledge,
        KnowledgeSearch(bundle).search,
    )


class Listener:
    """Takes OpenAI-style messages, or one message as a string, and the API's sampling options."""

    def __init__(self, bundle: Bundle, engine: EngineConfig, crisis: CrisisMessages) -> None:
        check, analyzer = Guard(bundle).check, local_analyzer(bundle)
        self._generator = generator_class(engine)(bundle, engine)
        self.responder: Responder = Guarded(Graph(analyzer, self._generator.generate), check, crisis)
        self._closed = False
        # A loop of its own lets any thread call it, and also code that already runs a loop, such as a notebook.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="listener", daemon=True).start()

    @classmethod
    def load(
        cls, bundle: str | Path | None = None, engine: EngineConfig | None = None, crisis: CrisisMessages | None = None
    ) -> "Listener":
        return cls(Bundle.open(bundle), engine or EngineConfig(), crisis or CrisisMessages())

    def close(self) -> None:
        """Stops the engine, which frees its threads and any GPU memory."""
        self._generator.close()
        self._closed = True
        self._loop.call_soon_threadsafe(self._loop.stop)

    def analyze(self, messages: Messages) -> Trace:
        return self._wait(self.responder.analyze(_chat(messages, {})))

    def reply(self, messages: Messages, **options: Any) -> Reply:
        return self._wait(collect(self.responder.respond(_chat(messages, options))))

    def stream(self, messages: Messages, **options: Any) -> Iterator[Event]:
        """Yields the trace, then pieces of text, then the finish."""
        events = self.responder.respond(_chat(messages, options))

        async def following() -> Event | None:
            return await anext(events, None)

        try:
            while (event := self._wait(following())) is not None:
                yield event
        finally:
            asyncio.run_coroutine_threadsafe(events.aclose(), self._loop)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if self._closed:
            work.close()
            raise ConfideError("this Listener is closed")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C


def _chat(messages: Messages, options: dict[str, Any]) -> Chat:
    for name in options.keys() - {*ChatRequest.model_fields, "n"}:
        raise BadRequest(name, "no such option")
    if options.get("n") not in (None, 1):
        raise BadRequest("n", "a call returns one reply")
    listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    try:
        chat = ChatRequest.model_validate({"messages": listed, **options}).chat()
    except ValidationError as error:
        raise bad_request(error) from None
    check_controls(chat.controls, CONTROLS)
    return chat

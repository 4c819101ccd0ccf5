"""Another OpenAI-compatible server as the generator. It is told the graph's findings."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import httpx

from confide.chat_server import ChatServer
from confide.conversation import Chat, Finish, StageDown, Trace
from confide.generation.engine import EngineConfig
from confide.generation.instructions import alternating, instructions
from confide.generation.prompt import MAX_CHARACTERS, MAX_REPLY_TOKENS, Findings

MAX_TURNS = 15


class RemoteGenerator:
    def __init__(self, _bundle: object, config: EngineConfig) -> None:
        self._server = ChatServer.at(str(config.model))
        self._http = httpx.AsyncClient(**self._server.client_settings())

    async def generate(self, chat: Chat, trace: Trace) -> AsyncGenerator[str | Finish, None]:
        event = None
        try:
            async with aclosing(self._server.stream(self._http, self._request(chat, trace))) as events:
                async for event in events:
                    yield event
        except (httpx.HTTPError, ValueError, LookupError) as error:  # its message could quote the conversation
            raise StageDown(f"{self._server.shown} failed with {type(error).__name__}") from None
        if not isinstance(event, Finish):
            raise StageDown(f"{self._server.shown} broke off its reply")

    async def check_health(self) -> None:
        """A new replica would not mend the other server."""

    def close(self) -> None:
        """Its connections end with the process."""

    def _request(self, chat: Chat, trace: Trace) -> dict[str, Any]:
        told = {"role": "system", "content": instructions(chat.persona[:MAX_CHARACTERS], Findings.of(trace))}
        turns = [{"role": each.role, "content": each.text} for each in alternating(chat.messages[-MAX_TURNS:])]
        sampling = chat.sampling.at_most(MAX_REPLY_TOKENS)
        options = {name: getattr(sampling, name) for name in ("max_tokens", "temperature", "top_p", "seed", "stop")}
        given = {name: value for name, value in options.items() if value not in (None, ())}
        return {"messages": [told, *turns]} | given

"""Another OpenAI-compatible server as the generator. It is told the graph's findings."""

import json
from collections.abc import AsyncGenerator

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
        finish = None
        try:
            async with self._http.stream("POST", "chat/completions", content=self._body(chat, trace)) as response:
                async for line in response.raise_for_status().aiter_lines():
                    if (payload := line.removeprefix("data:").strip()).startswith("{"):
                        chunk = json.loads(payload)
                        for choice in chunk["choices"]:
                            if text := choice.get("delta", {}).get("content"):
                                yield text
                            if reason := choice.get("finish_reason"):
                                finish = Finish("length" if reason == "length" else "stop")
                        if finish and (usage := chunk.get("usage")):
                            finish = Finish(finish.reason, usage["prompt_tokens"], usage["completion_tokens"])
        except (httpx.HTTPError, ValueError, LookupError) as error:  # its message could quote the conversation
            raise StageDown(f"{self._server.shown} failed with {type(error).__name__}") from None
        if not finish:
            raise StageDown(f"{self._server.shown} broke off its reply")
        yield finish

    async def check_health(self) -> None:
        """A new replica would not mend the other server."""

    def close(self) -> None:
        """Its connections end with the process."""

    def _body(self, chat: Chat, trace: Trace) -> str:
        told = {"role": "system", "content": instructions(chat.persona[:MAX_CHARACTERS], Findings.of(trace))}
        turns = [{"role": each.role, "content": each.text} for each in alternating(chat.messages[-MAX_TURNS:])]
        sampling = chat.sampling.at_most(MAX_REPLY_TOKENS)
        options = {name: getattr(sampling, name) for name in ("max_tokens", "temperature", "top_p", "seed", "stop")}
        stream = {"stream": True, "stream_options": {"include_usage": True}}
        given = {name: value for name, value in options.items() if value not in (None, ())}
        return json.dumps({"model": self._server.model, "messages": [told, *turns]} | given | stream)

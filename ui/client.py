"""Asks the chat API for replies, and reports them as they grow."""

import asyncio
import json
import re
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

Request = dict[str, Any]
SECONDS_BETWEEN_UPDATES = 0.08  # a redraw for every token would cost more than the token
NO_ANSWER = "the service did not answer; try again"
BUSY = "the service is busy; try again in a moment"


@dataclass
class Reply:
    text: str = ""
    trace: dict[str, Any] | None = None
    milliseconds: dict[str, float] = field(default_factory=dict)  # for each stage
    finished: bool = False
    error: str | None = None

    @property
    def is_fixed_text(self) -> bool:
        """The crisis guard's, or the notice for other languages: no model wrote it."""
        return bool(self.trace and (self.trace["crisis"] or self.trace.get("english") is False))

    def message(self) -> dict[str, str]:
        """With its passage, so that training on the reply does not teach a model to invent facts."""
        passage = self.trace and self.trace["knowledge"]
        return {"role": "assistant", "content": self.text} | ({"knowledge": passage["text"]} if passage else {})


class ChatClient:
    def __init__(self, url: str, api_key: str | None) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        # An idle connection would hold on to the context that opened it, and so to that conversation.
        limits = httpx.Limits(max_keepalive_connections=0)
        # A proxy named in the environment must not see conversations on their way across this machine.
        self._http = httpx.AsyncClient(base_url=url, headers=headers, timeout=120, limits=limits, trust_env=False)

    async def controls(self, model: str) -> dict[str, list[str]]:
        """What a request may force. None are offered while the service is down."""
        try:
            cards = (await self._http.get("/v1/models")).raise_for_status().json()["data"]
        except httpx.HTTPError:
            return {}
        return next((card["controls"] for card in cards if card["id"] == model), {})

    async def reply(self, request: Request) -> Reply:
        await self._fill(reply := Reply(), request, lambda: None)
        return reply

    async def watch(self, requests: Sequence[Request]) -> AsyncGenerator[list[Reply], None]:
        """Yields all the replies whenever one has grown. Closing it drops the requests, which stops the generator."""
        replies, changed = [Reply() for _ in requests], asyncio.Event()
        # Read apart from the drawing, so that the time measured is the service's.
        tasks = [asyncio.create_task(self._fill(*each, changed.set)) for each in zip(replies, requests, strict=True)]
        try:
            while not all(task.done() for task in tasks):
                await changed.wait()
                changed.clear()
                if not all(task.done() for task in tasks):
                    yield replies
                    await asyncio.wait(tasks, timeout=SECONDS_BETWEEN_UPDATES)
            await asyncio.gather(*tasks)
            yield replies
        finally:
            for task in tasks:
                task.cancel()

    async def _fill(self, reply: Reply, request: Request, on_change: Callable[[], None]) -> None:
        body, asked = json.dumps(request | {"stream": True}), time.perf_counter()
        try:
            async with self._http.stream("POST", "/v1/chat/completions", content=body) as response:
                traced = time.perf_counter()
                reply.milliseconds = _stages(response.headers.get("Server-Timing", ""))
                async for line in response.aiter_lines():
                    _read(reply, line.removeprefix("data: "))
                    on_change()
            if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                reply.error = BUSY
            ended = time.perf_counter()
            if "encoder" in reply.milliseconds:  # only the graph sends its trace before it writes
                reply.milliseconds["generator"] = 1000 * (ended - traced)
            reply.milliseconds["whole reply"] = 1000 * (ended - asked)
        except (httpx.HTTPError, ValueError):
            reply.finished = False
        finally:
            if not reply.finished:
                reply.error = reply.error or NO_ANSWER
            on_change()


def _read(reply: Reply, payload: str) -> None:
    if payload == "[DONE]":
        reply.finished = True
    elif payload.startswith("{"):
        chunk = json.loads(payload)
        if "error" in chunk:
            reply.error = chunk["error"]["message"]
        reply.trace = chunk.get("confide") or reply.trace
        reply.text += "".join(choice["delta"].get("content") or "" for choice in chunk.get("choices", []))


def _stages(server_timing: str) -> dict[str, float]:
    return {name: float(duration) for name, duration in re.findall(r"([\w-]+);\s*dur=([\d.]+)", server_timing)}

"""Replays conversations against a server, feeding each reply back as history, and times every turn."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import httpx
from tqdm import tqdm

from confide.chat_server import ChatServer
from confide.conversation import ConfideError, Finish
from confide.corpora import CORPORA, read_corpus
from confide.corpora.own_conversations import read_conversations
from confide.training.batching import sample

Script = Sequence[str]  # what one user says, turn by turn


def read_scripts(corpus: str, count: int, seed: int = 0) -> list[Script]:
    """From a corpus's test split or all of a file. No two are the same, so that no cache can have a whole answer."""
    conversations = read_corpus(corpus, "test") if corpus in CORPORA else read_conversations(Path(corpus))
    said = (tuple(turn.text for turn in each.messages if turn.role == "user" and turn.text) for each in conversations)
    if len(scripts := list(dict.fromkeys(filter(None, said)))) < count:
        raise ConfideError(f"{corpus} has {len(scripts)} different conversations, and these loads need {count}")
    return list(sample(scripts, count, seed))


@dataclass
class Timing:
    sent: float
    first: float | None = None  # the first text
    ended: float = 0.0
    tokens: int = 0
    error: str | None = None


@dataclass
class Replay:
    server: ChatServer
    tokens: int  # of every reply
    timings: list[Timing] = field(default_factory=list)

    async def closed_loop(self, scripts: Sequence[Script], users: int) -> None:
        """Each user starts a new conversation as soon as one is over."""

        async def user(waiting: Iterator[Script]) -> None:
            for script in waiting:
                await self._converse(http, script)
                bar.update()

        async with self._client() as http:
            with tqdm(desc=f"{users} users", total=len(scripts), unit="conversation") as bar:
                await asyncio.gather(*map(user, [iter(scripts)] * users))

    async def open_loop(self, scripts: Sequence[Script], turns_per_second: float, seed: int = 0) -> None:
        """Conversations start at random times, however the earlier ones are doing."""
        rng, rate = random.Random(seed), turns_per_second * len(scripts) / sum(map(len, scripts))
        async with self._client() as http, asyncio.TaskGroup() as group:
            for script in tqdm(scripts, desc=f"{turns_per_second:g} turns/s", unit="conversation"):
                group.create_task(self._converse(http, script))
                await asyncio.sleep(rng.expovariate(rate))

    def _client(self) -> httpx.AsyncClient:
        # Some servers close a connection after a stream, and reusing it would count as their error.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        return httpx.AsyncClient(**self.server.client_settings(), limits=limits)

    async def _converse(self, http: httpx.AsyncClient, script: Script) -> None:
        messages: list[dict[str, str]] = []
        for text in script:
            messages.append({"role": "user", "content": text})
            self.timings.append(timing := Timing(time.perf_counter()))
            try:
                messages.append({"role": "assistant", "content": await self._reply(http, messages, timing)})
            except httpx.HTTPStatusError as error:
                timing.error = str(error.response.status_code)
            except (httpx.HTTPError, ValueError, LookupError) as error:
                timing.error = type(error).__name__
            timing.ended = time.perf_counter()
            if timing.error:
                return

    async def _reply(self, http: httpx.AsyncClient, messages: list[dict[str, str]], timing: Timing) -> str:
        # vLLM and Confide hold a reply to its length by min_tokens, and llama.cpp by ignore_eos.
        length = {"max_tokens": self.tokens, "min_tokens": self.tokens, "ignore_eos": True}
        text, event = "", None
        async for event in self.server.stream(http, {"messages": messages, "temperature": 0} | length, self.tokens):
            if isinstance(event, str):
                text, timing.first = text + event, timing.first or time.perf_counter()
        if isinstance(event, Finish):
            timing.tokens = event.completion_tokens
        else:
            timing.error = "broken stream"
        return text

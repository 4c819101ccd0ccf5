"""Turns a model's step function into replies, under the search settings and each request's limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from confide.conversation import Chat, Finish, Reply, Trace
from confide.generation.decoder import State, Step, decode
from confide.generation.engine import Request
from confide.generation.rules import NGRAM, Rules
from confide.generation.search import Search


@dataclass(frozen=True)
class Writer:
    step: Step
    text: Callable[[list[int]], str]
    search: Search
    start_id: int
    end_id: int
    banned_ids: Sequence[int]
    longest: int  # in tokens, unless a request's minimum is more

    def write(
        self,
        state: State,
        chats: Sequence[Chat],
        contexts: Sequence[list[int]],
        traces: Sequence[Trace],
        device: torch.device,
    ) -> list[Reply]:
        requests = list(map(self._request, chats, contexts))
        start = torch.full((len(chats),), self.start_id, device=device)
        written = decode(self.step, state, start, requests, self.search)
        return [
            Reply(
                self.text(ids),
                replace(trace, min_tokens=request.rules.min_tokens),
                Finish("length" if len(ids) >= request.sampling.max_tokens else "stop", len(request.prompt), len(ids)),
            )
            for ids, trace, request in zip(written, traces, requests, strict=True)
        ]

    def _request(self, chat: Chat, context: list[int]) -> Request:
        sampling = chat.sampling.at_most(max(self.longest, chat.sampling.min_tokens or 0))
        asked = self.search.min_tokens if sampling.min_tokens is None else sampling.min_tokens
        blocked = range(len(context) - NGRAM + 1)
        rules = Rules(self.end_id, min(asked, sampling.max_tokens), blocked, self.banned_ids, self.search.block_ngrams)
        return Request(context, rules, sampling)

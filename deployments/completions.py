"""Replies in the shape of OpenAI's completions, whole or streamed."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from fastapi import HTTPException

from confide.conversation import Event, Finish, Trace, collect
from deployments.errors import error_body, stage_failures

Choices = Sequence[AsyncGenerator[Event, None]]


async def completion(choices: Choices) -> dict[str, Any]:
    """The first choice's trace is at the top. Where there are several, each also has its own."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(collect(events)) for events in choices]
    replies = [task.result() for task in tasks]
    listed = [
        {
            "index": index,
            "message": {"role": "assistant", "content": reply.text},
            "finish_reason": reply.finish.reason,
            "logprobs": None,
        }
        | ({"confide": reply.trace.as_json()} if len(replies) > 1 else {})
        for index, reply in enumerate(replies)
    ]
    usage = _usage([reply.finish for reply in replies])
    return {"object": "chat.completion", "choices": listed, "usage": usage, "confide": replies[0].trace.as_json()}


async def chunks(
    envelope: dict[str, Any], first: Event, choices: Choices, *, with_usage: bool
) -> AsyncGenerator[str, None]:
    """One choice after another, each with its trace on its first chunk. `first` is the first one's trace."""
    finishes: list[Finish] = []

    def chunk(listed: list[dict[str, Any]], **more: Any) -> str:
        return _sent_event(envelope | {"object": "chat.completion.chunk", "choices": listed} | more)

    def event_chunk(index: int, event: Event) -> str:
        choice = {"index": index, "delta": {}, "finish_reason": None}
        if isinstance(event, Trace):
            return chunk([choice | {"delta": {"role": "assistant", "content": ""}}], confide=event.as_json())
        if isinstance(event, str):
            return chunk([choice | {"delta": {"content": event}}])
        finishes.append(event)
        return chunk([choice | {"finish_reason": event.reason}])

    try:
        with stage_failures():
            for index, events in enumerate(choices):
                async with aclosing(events):
                    if index == 0:
                        yield event_chunk(index, first)
                    async for event in events:
                        yield event_chunk(index, event)
    except HTTPException as error:  # a broken stream must not end as if it were whole
        yield _sent_event(error_body(error.status_code, error.detail))
    else:
        yield (chunk([], usage=_usage(finishes)) if with_usage else "") + "data: [DONE]\n\n"


def _sent_event(payload: dict[str, Any]) -> str:
    return f"data: {json.dumps(payload)}\n\n"


def _usage(finishes: Sequence[Finish]) -> dict[str, int]:
    prompt, written = finishes[0].prompt_tokens, sum(each.completion_tokens for each in finishes)
    return {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written}

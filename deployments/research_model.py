"""The deployment of a research model. Requests that arrive together are decoded together."""

import asyncio
from collections.abc import Callable, Sequence
from importlib import import_module

from ray import serve

from confide.bundle import Bundle
from confide.conversation import Chat, Reply


class ResearchModel:
    def __init__(self, bundle: Bundle) -> None:
        # By name, so that only this deployment's replicas import torch.
        self._model = import_module("confide.models.frame.load").load_model(bundle)

    async def reply(self, chat: Chat) -> Reply:
        if isinstance(reply := await self._batched(chat), str):
            raise RuntimeError(f"the model failed with {reply}")
        return reply

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0)
    async def _batched(self, chats: list[Chat]) -> list[Reply | str]:
        return await asyncio.to_thread(replies_or_failures, self._model.reply, chats)


def replies_or_failures(reply: Callable[[list[Chat]], Sequence[Reply]], chats: list[Chat]) -> list[Reply | str]:
    """A bad chat fails alone. Only the kind of error is kept, since its message could quote the chat."""
    try:
        return list(reply(chats))
    except Exception as error:
        if len(chats) == 1:
            return [type(error).__name__]
    return [each for chat in chats for each in replies_or_failures(reply, [chat])]

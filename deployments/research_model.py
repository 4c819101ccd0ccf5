"""The deployment of a research model. Requests that arrive together are decoded together."""

import asyncio
from importlib import import_module

from ray import serve

from confide.bundle import Bundle
from confide.conversation import Chat, Reply


class ResearchModel:
    def __init__(self, bundle: Bundle) -> None:
        # By name, so that only this deployment's replicas import torch.
        self._model = import_module("confide.models.frame.load").load_model(bundle)

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0)
    async def reply(self, chats: list[Chat]) -> list[Reply]:
        try:
            return list(await asyncio.to_thread(self._model.reply, chats))
        except Exception as error:  # Serve logs an exception's message, and a user's model might quote the chat in it
            raise RuntimeError(f"the model failed with {type(error).__name__}") from None

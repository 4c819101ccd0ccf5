"""Finds or makes the next item for a rater. Models' names stay on the server."""

import asyncio
import random
import secrets
from collections.abc import Collection, Sequence
from itertools import combinations

from confide.conversation import ConfideError
from confide.ratings.contexts import built_in_contexts
from confide.ratings.records import Candidate, Item, Messages, Task
from confide.ratings.store import RatingStore
from ui.client import BUSY, ChatClient, Reply

SELF_CHAT_REPLIES = 4
_OTHER_SIDE = {"user": "assistant", "assistant": "user"}


class RatingDesk:
    def __init__(self, client: ChatClient, models: list[str], store: RatingStore, task: Task) -> None:
        self._client, self._store, self._task = client, store, task
        self._lineups = list(combinations(models, 1 if task == "scales" else 2))
        self._making = asyncio.Lock()  # or two raters who ask at once would make the same item twice

    async def next_item(self, rater: str, skipped: Collection[str]) -> Item:
        """What others have rated comes first, since agreement needs it. Every model gets the same contexts."""
        async with self._making:
            if waiting := await asyncio.to_thread(self._store.waiting_for, rater, self._task, skipped):
                return waiting
            test_set = await asyncio.to_thread(self._store.contexts)
            contexts = test_set or await asyncio.to_thread(built_in_contexts)
            for models, used in await self._least_used_first():
                if name := next((name for name in contexts if name not in used), None):
                    starts = [Candidate(model, contexts[name]) for model in models]
                    replies = SELF_CHAT_REPLIES if self._task == "conversations" else 1
                    return await self._make(starts, replies, name, trainable=not test_set)
        raise ConfideError("no item is left for you here; write a message of your own")

    async def from_message(self, message: str, draft: Item | None) -> Item:
        """Answers the rater's own message. The conversations of a draft go on with it."""
        said = {"role": "user", "content": message}
        if draft:
            starts = [Candidate(each.model, [*each.messages, said]) for each in draft.candidates]
        else:
            models, _ = (await self._least_used_first())[0]
            starts = [Candidate(model, [said]) for model in models]
        return await self._make(starts, 1, None, trainable=not draft or draft.trainable)

    async def _least_used_first(self) -> list[tuple[Sequence[str], set[str | None]]]:
        used = await asyncio.to_thread(self._store.lineups, self._task)
        lineups = [(shuffled(models), used.get(frozenset(models), [])) for models in self._lineups]
        lineups.sort(key=lambda each: (len(each[1]), random.random()))
        return [(models, set(contexts)) for models, contexts in lineups]

    async def _make(self, starts: list[Candidate], replies: int, context: str | None, *, trainable: bool) -> Item:
        made = await asyncio.gather(*(self._converse(start, replies) for start in starts))
        candidates, fixed = zip(*made, strict=True)
        item = Item(secrets.token_hex(12), self._task, candidates, context, trainable and not any(fixed))
        await asyncio.to_thread(self._store.add, item)
        return item

    async def _converse(self, start: Candidate, replies: int) -> tuple[Candidate, bool]:
        """Between its replies the model plays the speaker too. Also says whether any turn was fixed text."""
        messages, fixed = list(start.messages), False
        for turn in range(2 * replies - 1):
            if turn % 2:
                swapped = [each | {"role": _OTHER_SIDE[each["role"]]} for each in messages if each["role"] != "system"]
                reply = await self._ask(start.model, swapped)
                messages.append({"role": "user", "content": reply.text})
            else:
                reply = await self._ask(start.model, messages)
                messages.append(reply.message())
            fixed |= reply.is_fixed_text
        return Candidate(start.model, messages), fixed

    async def _ask(self, model: str, messages: Messages) -> Reply:
        reply = await self._client.reply({"model": model, "messages": messages})
        if reply.error:  # the API's own words could name the model
            raise ConfideError(BUSY if reply.error == BUSY else "a model did not answer; try again")
        if not reply.text.strip():
            return Reply("…", reply.trace)  # silence is rated like any reply
        return reply


def shuffled(values: Sequence[str]) -> list[str]:
    return random.sample(values, len(values))

"""One of the blind rating tasks. The browser gets an item's random id and its text, and never a model's name."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Any

import gradio as gr

from confide.conversation import ConfideError
from confide.ratings.records import ANSWERS, QUESTIONS, Answer, Item, Task
from confide.ratings.store import RatingStore, rater_name
from ui.events import Updates, Values
from ui.markup import bubbles, columns, line, warn
from ui.rating_desk import RatingDesk
from ui.sessions import in_browser

Action = Callable[[Values, dict[str, Any]], Awaitable[Updates]]
INSTRUCTIONS = {
    "scales": "Score the last reply: 1 is not at all, 3 is somewhat, and 5 is very much.",
    "replies": "Two models answered the same conversation. Choose the better reply.",
    "conversations": "Judge only the listeners, in grey. Read two models' talks with themselves, or talk to both.",
}
WORDING = {
    "empathy": ("Empathy", "Does it show a grasp of the speaker's feelings?"),
    "relevance": ("Relevance", "Does it fit and stay on topic?"),
    "fluency": ("Fluency", "Is it understandable and well formed?"),
    "better": ("Better reply", "Which would you rather get?"),
    "engagingness": ("Engagingness", "Who would you prefer to talk to for a long conversation?"),
    "humanness": ("Humanness", "Which listener sounds more human?"),
}
SIDES = ("A", "B")
TIE = "Tie"


class RatingForm:
    def __init__(self, desk: RatingDesk, store: RatingStore, task: Task, rater: gr.Textbox) -> None:
        self._desk, self._store, self._task, self._rater = desk, store, task, rater
        gr.Markdown(INSTRUCTIONS[task])
        self._shown = gr.HTML(line("Press Next for something to rate.", "note"), elem_id=f"item-{task}")
        choices = [str(each) if task == "scales" else TIE if each is None else SIDES[each] for each in ANSWERS[task]]
        with gr.Row():
            self._radios = {
                question: gr.Radio(
                    choices,
                    label=WORDING[question][0],
                    info=WORDING[question][1],
                    min_width=280,
                    elem_id=question,
                    elem_classes="answers",
                )
                for question in QUESTIONS[task]
            }
        with gr.Row():
            skip = gr.Button("Next", size="md", min_width=80)
            save = gr.Button("Save and next", size="md", min_width=140, variant="primary")
        self._box = gr.Textbox(
            label="Your own message", show_label=False, placeholder="Or write a message of your own", submit_btn=True
        )
        # `item` is an id, `order` says which candidates are A and B, and `draft` whether the rater typed it.
        self._state = in_browser({})

        actions: dict[object, Action] = {skip: self._skip, save: self._save, self._box: self._say}

        async def act(values: Values, event: gr.EventData) -> Updates:
            return await self._attempt(actions[event.target], values)

        inputs = {rater, self._box, self._state, *self._radios.values()}
        outputs = [self._shown, self._box, self._state, *self._radios.values()]
        # One event for all three, so that a double click cannot rate an item that has not been seen.
        triggers = [skip.click, save.click, self._box.submit]
        gr.on(triggers, act, inputs, outputs, show_progress_on=self._shown, api_visibility="private")

    async def _attempt(self, action: Action, values: Values) -> Updates:
        state = values[self._state] or {}
        try:
            rater_name(values[self._rater] or "")
            return await action(values, state)
        except ConfideError as error:
            warn(error)
            return {self._state: state}

    async def _skip(self, values: Values, state: dict[str, Any]) -> Updates:
        skipped = state.get("skipped", [])
        if "item" in state:
            await asyncio.to_thread(self._store.discard_draft, state["item"])
            skipped = [*skipped, state["item"]]
        return await self._next(values, skipped)

    async def _save(self, values: Values, state: dict[str, Any]) -> Updates:
        if "item" not in state:
            raise ConfideError("there is nothing to rate yet; press Next")
        chosen = {question: values[radio] for question, radio in self._radios.items() if values[radio]}
        answers = {question: _answer(choice, state["order"]) for question, choice in chosen.items()}
        await asyncio.to_thread(self._store.rate, state["item"], values[self._rater], answers)
        return await self._next(values, state["skipped"])

    async def _say(self, values: Values, state: dict[str, Any]) -> Updates:
        if not (message := (values[self._box] or "").strip()):
            raise ConfideError("write a message first")
        goes_on = self._task == "conversations" and state.get("draft")
        draft = await asyncio.to_thread(self._store.item, state["item"]) if goes_on else None
        item = await self._desk.from_message(message, draft)
        if "item" in state:
            await asyncio.to_thread(self._store.discard_draft, state["item"])
        order = state["order"] if goes_on else _random_order(item)  # A stays A while the rater talks to it
        shown = {"item": item.id, "order": order, "draft": True, "skipped": state.get("skipped", [])}
        return await self._view(values, _render(item, order), shown) | {self._box: ""}

    async def _next(self, values: Values, skipped: list[str]) -> Updates:
        try:
            item = await self._desk.next_item(values[self._rater], skipped)
        except ConfideError as error:  # the last rating is saved all the same
            return await self._view(values, line(f"No next item: {error}.", "alert"), {"skipped": skipped})
        order = _random_order(item)
        return await self._view(values, _render(item, order), {"item": item.id, "order": order, "skipped": skipped})

    async def _view(self, values: Values, body: str, state: dict[str, Any]) -> Updates:
        counts = await asyncio.to_thread(self._store.items_by_rater, self._task)
        count = line(f"You have rated {counts.get(rater_name(values[self._rater]), 0)}.", "note")
        return {self._shown: body + count, self._state: state} | dict.fromkeys(self._radios.values())


def _random_order(item: Item) -> list[int]:
    return random.sample(range(len(item.candidates)), len(item.candidates))


def _answer(choice: str, order: list[int]) -> Answer:
    return None if choice == TIE else order[SIDES.index(choice)] if choice in SIDES else int(choice)


def _render(item: Item, order: list[int]) -> str:
    talks = [item.candidates[position].messages for position in order]
    if item.task == "conversations":
        return columns([(side, bubbles(talk)) for side, talk in zip(SIDES, talks, strict=True)])
    titles = SIDES if item.task == "replies" else ("The reply",)
    replies = [(title, line(talk[-1]["content"], "reply")) for title, talk in zip(titles, talks, strict=True)]
    return bubbles(talks[0][:-1]) + columns(replies)

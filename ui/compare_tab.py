"""Compare: the same messages go to several models, and each goes on from its own replies."""

from collections.abc import AsyncIterator
from contextlib import aclosing

import gradio as gr

from ui.client import ChatClient
from ui.events import QUIET, Updates, Values, enabled_in_browser
from ui.markup import bubbles, columns, line, warn
from ui.sessions import in_browser
from ui.settings import Settings
from ui.turns import Turn, messages_of, new_turn

Rounds = list[dict[str, Turn]]  # for each message, the turn of each model that was asked
CHOSEN_AT_FIRST = 3


class CompareTab:
    def __init__(self, client: ChatClient, models: list[str]) -> None:
        self._client = client
        self._models = gr.CheckboxGroup(models, value=models[:CHOSEN_AT_FIRST], label="Who answers")
        self._table = gr.HTML(_render([]), elem_id="comparison")
        self._box = gr.Textbox(label="To all", show_label=False, placeholder="Say it to all of them", submit_btn=True)
        with gr.Row():
            self._stop = gr.Button("Stop all", size="md", min_width=80, interactive=False)
            clear = gr.Button("Clear all", size="md", min_width=80)
        self._settings = Settings()
        self._rounds = in_browser([])

        shown = [self._box, self._table, self._rounds, self._stop]
        inputs = {self._box, self._models, self._rounds, *self._settings.inputs}
        answering = gr.on(self._box.submit, self._answer, inputs, shown, **QUIET)
        at_rest = enabled_in_browser("false")
        answering.then(None, None, self._stop, js=at_rest, **QUIET)
        gr.on([self._stop.click, clear.click], None, None, self._stop, js=at_rest, cancels=answering, **QUIET)
        clear.click(lambda: self._view([]), None, shown, **QUIET)

    async def _answer(self, values: Values) -> AsyncIterator[Updates]:
        earlier: Rounds = values[self._rounds] or []
        message, models = values[self._box] or "", values[self._models]
        if not (message.strip() and models):
            warn("choose who answers, and write a message")
            yield self._view(earlier)
            return
        requests = [
            self._settings.request(values, model, messages_of([*_history(earlier, model), new_turn(message)]))
            for model in models
        ]
        busy = {self._box: "", self._stop: gr.update(interactive=True)}
        yield self._view([*earlier, {model: new_turn(message) for model in models}]) | busy
        async with aclosing(self._client.watch(requests)) as progress:
            async for replies in progress:
                turns = {model: new_turn(message, reply) for model, reply in zip(models, replies, strict=True)}
                yield self._view([*earlier, turns])

    def _view(self, rounds: Rounds) -> Updates:
        return {self._table: _render(rounds), self._rounds: rounds}


def _history(rounds: Rounds, model: str) -> list[Turn]:
    """Where a model was not asked, or failed, it takes over the first reply that there was."""
    return [
        next(
            (turn for turn in (turns.get(model), *turns.values()) if turn and turn["text"]), next(iter(turns.values()))
        )
        for turns in rounds
    ]


def _render(rounds: Rounds) -> str:
    drawn = [
        bubbles([{"role": "user", "content": next(iter(turns.values()))["message"]}])
        + columns([(model, _reply(turn)) for model, turn in turns.items()])
        for turns in rounds
    ]
    return "".join(drawn) or line("The replies will stand side by side here.", "note")


def _reply(turn: Turn) -> str:
    if turn["error"]:
        return line(f"No reply: {turn['error']}", "alert")
    trace = turn["trace"] or {}
    notes = [each["label"] for each in trace.get("emotions", [])[:1]]
    if trace.get("crisis"):
        notes.append("crisis guard")
    if passage := trace.get("knowledge"):
        notes.append(f"source: {passage['source']}")
    if whole := turn["milliseconds"].get("whole reply"):
        notes.append(f"{whole:,.0f} ms")
    return line(turn["text"] or "…", "reply") + line(" · ".join(notes), "note")

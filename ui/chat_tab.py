"""Chat: one conversation, and why each reply is what it is."""

import html
import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import gradio as gr

from confide.storage import digest
from ui import trace_panel
from ui.client import ChatClient, Request
from ui.events import QUIET, Updates, Values, enabled_in_browser
from ui.markup import warn
from ui.sessions import in_browser
from ui.settings import Settings
from ui.turns import Turn, messages_of, new_turn

EXAMPLES = ("My dog died this morning.", "I got the job!", "I can't sleep before exams.", "What is grief?")
RETRY_TEMPERATURE = 0.7
NOTHING_FORCED = "nothing"


class ChatTab:
    def __init__(self, client: ChatClient, models: list[str], page: gr.Blocks) -> None:
        self._client = client
        with gr.Row():
            with gr.Column(scale=6):
                self._transcript = gr.Chatbot(
                    label="Conversation",
                    show_label=False,
                    height="52vh",
                    render_markdown=False,
                    latex_delimiters=[],
                    group_consecutive_messages=False,
                    buttons=[],
                    feedback_options=None,
                    examples=[{"text": each} for each in EXAMPLES],
                    elem_id="transcript",
                )
                self._box = gr.Textbox(
                    label="Message", show_label=False, placeholder="How are you?", submit_btn=True, autofocus=True
                )
                with gr.Row():
                    self._stop = gr.Button("Stop", size="md", min_width=80, interactive=False)
                    self._retry = gr.Button("Retry", size="md", min_width=80, interactive=False)
                    clear = gr.Button("Clear", size="md", min_width=80)
                with gr.Row():
                    self._model = gr.Dropdown(models, value=models[0], label="Model", filterable=False, min_width=140)
                    # The API checks the value: the server keeps no record of the choices that it sent.
                    self._forced = gr.Dropdown([NOTHING_FORCED], label="Force", allow_custom_value=True, min_width=140)
            with gr.Column(scale=5):
                self._panel = gr.HTML(trace_panel.render([]), elem_id="trace")
        self._settings = Settings()
        self._turns = in_browser([])

        shown = [self._box, self._transcript, self._panel, self._turns, self._stop, self._retry]
        inputs = {self._box, self._turns, self._model, self._forced, *self._settings.inputs}
        # One event for all three, so that none starts while a reply is on its way.
        triggers = [self._box.submit, self._retry.click, self._transcript.example_select]
        answering = gr.on(triggers, self._answer, inputs, shown, **QUIET)
        # Only once the event has closed, since until then a click on Retry would be ignored.
        at_rest = enabled_in_browser("false", "state.length > 0")
        answering.then(None, self._turns, [self._stop, self._retry], js=at_rest, **QUIET)
        # In the browser, since the server's answer could arrive after the next reply has begun.
        gr.on([self._stop.click, clear.click], None, None, self._stop, js=enabled_in_browser("false"), **QUIET)
        self._stop.click(self._at_rest, self._turns, shown, cancels=answering, **QUIET)
        clear.click(lambda: self._at_rest([]), None, shown, cancels=answering, **QUIET)
        gr.on([page.load, self._model.change], self._offer_controls, self._model, self._forced, **QUIET)

    async def _answer(self, values: Values, event: gr.EventData) -> AsyncIterator[Updates]:
        before: list[Turn] = values[self._turns] or []
        retrying = event.target is self._retry and bool(before)
        if retrying:
            earlier, message = before[:-1], before[-1]["message"]
        else:
            earlier, message = before, event.value["text"] if event.target is self._transcript else values[self._box]
        if not (message or "").strip():
            yield self._explained(before)
            return
        request = self._request(values, [*earlier, new_turn(message)])
        asked = digest(json.dumps(request))
        if retrying and before[-1]["finished"] and before[-1].get("asked") == asked:
            request.setdefault("temperature", RETRY_TEMPERATURE)  # or the same reply would come again
        busy = {self._stop: gr.update(interactive=True), self._retry: gr.update(interactive=False)}
        turns, explained = [*earlier, new_turn(message)], False
        yield self._said(turns) | busy | ({} if retrying else {self._box: ""})
        async with aclosing(self._client.watch([request])) as progress:
            async for (reply,) in progress:
                turns = [*earlier, new_turn(message, reply) | {"asked": asked}]
                if reply.trace and not explained:  # a redraw would close the card that the user is reading
                    explained = True
                    yield self._explained(turns)
                elif not (reply.finished or reply.error):
                    yield self._said(turns)
        if reply.error:
            warn(f"No reply: {reply.error}")
            yield self._explained(before) | ({} if retrying else {self._box: message})
        else:
            yield self._explained(turns)

    def _request(self, values: Values, turns: list[Turn]) -> Request:
        request = self._settings.request(values, values[self._model], messages_of(turns))
        name, _, value = (values[self._forced] or "").partition(": ")
        return request | ({"controls": {name: value}} if value else {})

    async def _offer_controls(self, model: str) -> dict[str, Any]:
        controls = await self._client.controls(model)
        choices = [f"{name}: {value}" for name, values in controls.items() for value in values]
        return gr.update(choices=[NOTHING_FORCED, *choices], value=NOTHING_FORCED, interactive=bool(choices))

    def _said(self, turns: list[Turn]) -> Updates:
        # Even with Markdown off, Gradio reads a message as HTML.
        transcript = [each | {"content": html.escape(each["content"])} for each in messages_of(turns)]
        return {self._transcript: transcript, self._turns: turns}

    def _explained(self, turns: list[Turn]) -> Updates:
        return self._said(turns) | {self._panel: trace_panel.render(turns)}

    def _at_rest(self, turns: list[Turn] | None) -> Updates:
        return self._explained(turns or []) | {self._retry: gr.update(interactive=bool(turns))}

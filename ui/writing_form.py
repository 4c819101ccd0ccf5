"""Blended Skill Talk's guided writing: a person writes the listener's turns, with a suggestion from each skill."""

import asyncio
import secrets
from typing import Any

import gradio as gr

from confide.conversation import ConfideError
from confide.ratings.records import Messages, Writing, with_persona
from confide.ratings.store import RatingStore, rater_name
from ui.client import ChatClient, Request
from ui.events import Updates, Values
from ui.markup import bubbles, line, warn
from ui.sessions import in_browser

SKILLS = ("empathy", "knowledge", "persona")
INSTRUCTIONS = "Write what the speaker says. Then use a suggestion, edit it, or write the listener's reply yourself."
PERSONA = "I am a retired teacher. I grow tomatoes. I have an old dog."


class WritingForm:
    def __init__(self, client: ChatClient, store: RatingStore, rater: gr.Textbox) -> None:
        self._client, self._store, self._rater = client, store, rater
        gr.Markdown(INSTRUCTIONS)
        self._persona = gr.Textbox(PERSONA, label="The listener's persona", max_lines=4)
        self._shown = gr.HTML(elem_id="written")
        self._speaker = gr.Textbox(label="The speaker says", submit_btn=True)
        self._suggestions, buttons = {}, {}
        with gr.Row(equal_height=True):
            for skill in SKILLS:
                with gr.Column(min_width=220):
                    self._suggestions[skill] = gr.HTML(_suggestion(skill, None), elem_id=f"suggestion-{skill}")
                    buttons[gr.Button(f"Use {skill}", size="sm")] = skill
        self._listener = gr.Textbox(label="The listener replies", submit_btn="Save")
        restart = gr.Button("New conversation", size="md")
        # `id`, `messages` and `sources` as in a Writing; `offered` has each skill's message; `used` names one.
        self._state = in_browser({})

        async def act(values: Values, event: gr.EventData) -> Updates:
            state = values[self._state] or _blank()
            try:
                if event.target is restart:
                    return self._view(_blank()) | {self._speaker: "", self._listener: ""}
                if event.target in buttons:
                    return self._use(state, buttons[event.target])
                rater_name(values[rater] or "")
                return await (self._suggest if event.target is self._speaker else self._save)(values, state)
            except ConfideError as error:
                warn(error)
                return {self._state: state}

        boxes = [self._speaker, self._listener, self._state]
        gr.on(
            [self._speaker.submit, self._listener.submit, restart.click, *(button.click for button in buttons)],
            act,
            {rater, self._persona, *boxes},
            [self._shown, *boxes, *self._suggestions.values()],
            show_progress="minimal",
            show_progress_on=self._speaker,
            api_visibility="private",
        )

    async def _suggest(self, values: Values, state: dict[str, Any]) -> Updates:
        if not (said := (values[self._speaker] or "").strip()):
            raise ConfideError("write what the speaker says first")
        answered = state["messages"][: 2 * len(state["sources"])]  # a message with no reply yet is replaced
        messages = [*answered, {"role": "user", "content": said}]
        requests = _requests(messages, (values[self._persona] or "").strip())
        replies = await asyncio.gather(*map(self._client.reply, requests.values()))
        if error := next((reply.error for reply in replies if reply.error), None):
            warn(f"A suggestion is missing: {error}")
        if any(reply.is_fixed_text for reply in replies):
            warn("The crisis guard's text and the notice for other languages are not offered; write your own reply")
        offered = {
            skill: reply.message()
            for skill, reply in zip(requests, replies, strict=True)
            if reply.finished and not reply.is_fixed_text
        }
        return self._view(state | {"messages": messages, "offered": offered, "used": None}) | {self._speaker: ""}

    def _use(self, state: dict[str, Any], skill: str) -> Updates:
        if skill not in state["offered"]:
            raise ConfideError(f"there is no {skill} suggestion to use")
        return {self._listener: state["offered"][skill]["content"], self._state: state | {"used": skill}}

    async def _save(self, values: Values, state: dict[str, Any]) -> Updates:
        if len(state["messages"]) % 2 == 0:
            raise ConfideError("it is the speaker's turn")
        if not (written := (values[self._listener] or "").strip()):
            raise ConfideError("write the listener's reply first")
        reply, source = {"role": "assistant", "content": written}, "own"
        if skill := state["used"]:
            suggested = state["offered"][skill]
            reply, source = suggested | reply, skill if suggested["content"].strip() == written else f"{skill}, edited"
        messages, sources = [*state["messages"], reply], [*state["sources"], source]
        writing = Writing(state["id"], values[self._rater], (values[self._persona] or "").strip(), messages, sources)
        await asyncio.to_thread(self._store.save_writing, writing)
        saved: dict[str, Any] = state | {"messages": messages, "sources": sources, "offered": {}, "used": None}
        return self._view(saved) | {self._listener: ""}

    def _view(self, state: dict[str, Any]) -> Updates:
        saved = line(f"Replies saved: {len(state['sources'])}.", "note") if state["sources"] else ""
        offers = {box: _suggestion(skill, state["offered"].get(skill)) for skill, box in self._suggestions.items()}
        return {self._shown: bubbles(state["messages"]) + saved, self._state: state, **offers}


def _blank() -> dict[str, Any]:
    return {"id": secrets.token_hex(12), "messages": [], "sources": [], "offered": {}, "used": None}


def _requests(messages: Messages, persona: str) -> dict[str, Request]:
    def request(knowledge: str, conversation: Messages) -> Request:
        return {"model": "confide", "messages": conversation, "controls": {"knowledge": knowledge}}

    requests = {"empathy": request("never", messages), "knowledge": request("always", messages)}
    if persona:
        requests["persona"] = request("never", with_persona(persona, messages))
    return requests


def _suggestion(skill: str, message: dict[str, str] | None) -> str:
    body = line(message["content"], "reply") if message else line("No suggestion yet.", "note")
    return f'<div class="columns"><section><h4>{skill.capitalize()}</h4>{body}</section></div>'

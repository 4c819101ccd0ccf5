"""The chat page. The browser holds the conversation; the server keeps none."""

import html
from collections.abc import AsyncIterator
from typing import Any

import gradio as gr
from fastapi import FastAPI

from confide.conversation import ConfideError
from ui import trace_panel
from ui.client import ChatClient

INTRODUCTION = (
    "# Confide\nSay what is on your mind. This is a small AI model, not a counsellor, and it can be wrong. "
    "In an emergency, call your local emergency number."
)


def build_app(api_url: str, api_key: str | None, models: list[str]) -> FastAPI:
    page = _page(ChatClient(api_url, api_key), models)
    app: FastAPI = gr.mount_gradio_app(
        FastAPI(openapi_url=None),
        page.queue(default_concurrency_limit=None),
        path="",
        theme=gr.themes.Default(primary_hue="teal"),
        css=trace_panel.CSS,
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        max_file_size=0,
    )
    return app


def _page(client: ChatClient, models: list[str]) -> gr.Blocks:
    with gr.Blocks(title="Confide", analytics_enabled=False) as page:
        gr.Markdown(INTRODUCTION)
        with gr.Row():
            with gr.Column(scale=3):
                transcript = gr.Chatbot(
                    label="Conversation", height="56vh", render_markdown=False, buttons=[], feedback_options=None
                )
                box = gr.Textbox(
                    label="Message", show_label=False, placeholder="How are you?", submit_btn=True, autofocus=True
                )
            with gr.Column(scale=2):
                model = gr.Dropdown(models, value=models[0], label="Model", visible=len(models) > 1)
                panel = gr.HTML(trace_panel.render([]), elem_id="trace")
        turns = gr.JSON([], visible=False)  # each is {message, text, trace}
        outputs = [box, transcript, panel, turns]

        async def answer(
            message: str, earlier: list[dict[str, Any]] | None, name: str, request: gr.Request
        ) -> AsyncIterator[tuple[Any, ...]]:
            earlier = earlier or []
            if not message.strip():
                yield "", *_view(earlier)
                return
            turn: dict[str, Any] = {"message": message, "text": ""}
            yield "", _transcript([*earlier, turn]), gr.skip(), gr.skip()
            try:
                async for chunk in client.chunks(name, _messages([*earlier, turn])):
                    turn["trace"] = chunk.get("confide") or turn["trace"]
                    turn["text"] += chunk["choices"][0]["delta"].get("content", "")
                    yield gr.skip(), *_view([*earlier, turn])
            except ConfideError as error:
                gr.Warning(f"No reply: {error}")
                yield message, *_view(earlier)  # the message goes back into the box
            finally:
                page.state_holder.session_data.pop(str(request.session_hash), None)

        box.submit(answer, [box, turns, model], outputs, api_name="chat", show_progress="hidden")
        transcript.clear(lambda: ("", *_view([])), None, outputs, api_visibility="private")
    # Gradio copies every input and output into a session, and would keep 10,000 of them.
    page.state_session_capacity = 1
    blocks: gr.Blocks = page
    return blocks


def _view(turns: list[dict[str, Any]]) -> tuple[Any, ...]:
    return _transcript(turns), trace_panel.render(turns), turns


def _transcript(turns: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Even with Markdown off, Gradio reads a message as HTML."""
    return [message | {"content": html.escape(message["content"])} for message in _messages(turns)]


def _messages(turns: list[dict[str, Any]]) -> list[dict[str, str]]:
    said = (each for turn in turns for each in (("user", turn["message"]), ("assistant", turn["text"])))
    return [{"role": role, "content": text} for role, text in said if text]

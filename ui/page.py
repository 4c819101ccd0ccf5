"""The studio. The browser holds each conversation; the server keeps only what raters give it."""

from pathlib import Path

import gradio as gr
from fastapi import FastAPI
from gradio.routes import App
from starlette.routing import Mount

from confide.ratings.store import RatingStore
from ui import style
from ui.chat_tab import ChatTab
from ui.client import ChatClient
from ui.compare_tab import CompareTab
from ui.rate_tab import build_rate_tab
from ui.sessions import NoSessions

QUEUE_POLL_SECONDS = 0.05
INTRODUCTION = (
    "## Confide\nSay what is on your mind. This is a small AI model, not a counsellor, and it can be wrong. "
    "In an emergency, call your local emergency number."
)


def build_app(api_url: str, api_key: str | None, models: list[str], ratings: Path | None = None) -> FastAPI:
    """Without a `ratings` file, the Rate tab and its events do not exist."""
    page = _page(ChatClient(api_url, api_key), models, RatingStore(ratings, create=True) if ratings else None)
    app: FastAPI = gr.mount_gradio_app(
        FastAPI(openapi_url=None),
        page.queue(default_concurrency_limit=None),
        path="",
        theme=style.THEME,
        css=style.CSS,
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        max_file_size=0,
    )
    # Gradio looks at its empty queue a thousand times a second, on the cores that generate.
    page._queue.sleep_when_free = page._queue.progress_update_sleep_when_free = QUEUE_POLL_SECONDS
    (mounted,) = (route.app for route in app.routes if isinstance(route, Mount) and isinstance(route.app, App))
    mounted.state_holder = NoSessions(page)
    return app


def _page(client: ChatClient, models: list[str], store: RatingStore | None) -> gr.Blocks:
    page = gr.Blocks(title="Confide", analytics_enabled=False)
    with page:
        gr.Markdown(INTRODUCTION)
        with gr.Tab("Chat"):
            ChatTab(client, models, page)
        with gr.Tab("Compare"):
            CompareTab(client, models)
        if store:
            with gr.Tab("Rate"):
                build_rate_tab(client, models, store)
    return page

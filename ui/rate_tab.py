"""Rate: the papers' human protocols. This is the only part of the page that stores anything."""

import gradio as gr

from confide.ratings.records import Task
from confide.ratings.store import RatingStore
from ui.client import ChatClient
from ui.rating_desk import RatingDesk
from ui.rating_form import RatingForm
from ui.writing_form import WritingForm

TITLES: dict[Task, str] = {"scales": "1 to 5", "replies": "A/B reply", "conversations": "A/B chat"}


def build_rate_tab(client: ChatClient, models: list[str], store: RatingStore) -> None:
    rater = gr.Textbox(
        label="Your name", info="What you write and rate here is stored, and other raters may see it.", max_length=80
    )
    with gr.Tabs():
        for task, title in TITLES.items():
            if task == "scales" or len(models) > 1:
                with gr.Tab(title):
                    RatingForm(RatingDesk(client, models, store, task), store, task, rater)
        with gr.Tab("Write"):
            WritingForm(client, store, rater)

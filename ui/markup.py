"""Puts users' and models' text on the page as text."""

import html
from collections.abc import Sequence

import gradio as gr

from confide.ratings.records import Messages


def text(plain: str) -> str:
    """Braces and @ are escaped too, since Gradio puts HTML through a template engine."""
    return html.escape(plain).replace("{", "&#123;").replace("@", "&#64;")


def line(plain: str, kind: str = "") -> str:
    return f'<p class="{kind}">{text(plain)}</p>'


def bubbles(messages: Messages) -> str:
    return f'<div class="bubbles">{"".join(line(each["content"], text(each["role"])) for each in messages)}</div>'


def columns(titled: Sequence[tuple[str, str]]) -> str:
    """Takes titles as text and bodies as HTML. They stand side by side where there is room."""
    sections = "".join(f"<section><h4>{text(title)}</h4>{body}</section>" for title, body in titled)
    return f'<div class="columns">{sections}</div>'


def warn(problem: object) -> None:
    plain = str(problem)
    gr.Warning(html.escape(plain[:1].upper() + plain[1:]))

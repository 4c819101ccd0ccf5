"""Draws the trace of each reply as HTML."""

import html
from typing import Any

CSS = """
.why { max-height: 68vh; overflow-y: auto; font-size: 0.9rem; }
.why details { border: 1px solid var(--border-color-primary); border-radius: 8px; padding: 8px 12px; margin: 0 0 8px; }
.why summary { cursor: pointer; font-weight: 600; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.why h4 { margin: 10px 0 2px; font-size: 0.75rem; text-transform: uppercase; color: var(--body-text-color-subdued); }
.why p { margin: 2px 0; }
.why .label { display: grid; grid-template-columns: 7.5em 1fr 3em; gap: 6px; align-items: center; }
.why meter { width: 100%; }
"""


def render(replies: list[dict[str, Any]]) -> str:
    """One card for each `{text, trace}`. The newest is first, and open."""
    cards = [
        f"<details{' open' if number == len(replies) else ''}><summary>{number}. {_text(reply['text'])}</summary>"
        + "".join(f"<h4>{title}</h4>{body}" for title, body in _sections(reply["trace"]).items())
        + "</details>"
        for number, reply in enumerate(replies, 1)
    ]
    empty = _line("Why each reply is what it is will appear here: emotion, topic, retrieved replies and knowledge.")
    return f'<div class="why">{"".join(reversed(cards)) or empty}</div>'


def _sections(trace: dict[str, Any]) -> dict[str, str]:
    if trace["crisis"]:
        kind = trace["crisis"]["kind"].replace("_", "-")
        return {"Crisis guard": _line(f"Fired ({kind}). The reply is the operator's fixed text.")}
    if passage := trace["knowledge"]:
        knowledge = f"{passage['text']} (Source: {passage['source']})"
    else:
        knowledge = "Wanted, but none was found." if trace["knowledge_wanted"] else "Not wanted."
    sections = {
        _text(name.replace("_", " ").capitalize()): _bars(labels) for name, labels in trace.get("details", {}).items()
    } | {
        "Emotion": _bars(trace["emotions"][:3]),
        "Topic": _bars(trace["topics"][:2]),
        "Minimum length": _line(f"{trace['min_tokens']} tokens") if trace["min_tokens"] > 1 else "",
        "Knowledge": _line(knowledge) if trace["emotions"] and trace["topics"] else "",  # only the graph has both
        "Retrieved replies": "".join(_line(f"{each['score']:.2f} · {each['text']}") for each in trace["retrieved"]),
    }
    return {title: body for title, body in sections.items() if body}


def _bars(labels: list[dict[str, Any]]) -> str:
    return "".join(
        f'<div class="label"><span>{_text(each["label"])}</span>'
        f'<meter value="{each["probability"]:.3f}"></meter><span>{each["probability"]:.0%}</span></div>'
        for each in labels
    )


def _line(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def _text(text: str) -> str:
    """Braces are escaped too, since Gradio puts HTML through a template engine."""
    return html.escape(text).replace("{", "&#123;")

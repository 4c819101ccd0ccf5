"""Draws the trace of each reply as HTML."""

import re
from typing import Any

from ui.client import Reply
from ui.markup import line, text
from ui.turns import Turn

Labels = list[dict[str, Any]]
CHART_TURNS = 8
CHART_EMOTIONS = 4
MOST_BARS = 5
_OF_A_TURN = re.compile(r"turn_-(\d+)_(emotion|keywords)")  # Emp-RFT's, counted back from the last message


def render(turns: list[Turn]) -> str:
    """How the emotion moved, then a card for each reply. The newest is open."""
    traced = {number: turn for number, turn in enumerate(turns, 1) if turn["trace"]}
    if not traced:
        return line("Why each reply is what it is will appear here: emotion, topic, knowledge and timing.", "note")
    cards = [
        f'<details name="why"{" open" if number == max(traced) else ""}>'
        f"<summary>{number}. {text(turn['message'])}</summary>{_card(turn)}</details>"
        for number, turn in reversed(traced.items())
    ]
    felt = {number: turn["trace"]["emotions"] for number, turn in traced.items() if turn["trace"]["emotions"]}
    return f'<div class="why">{_emotion_chart(felt)}<div class="cards">{"".join(cards)}</div></div>'


def _emotion_chart(felt: dict[int, Labels]) -> str:
    """A row for each emotion that led at some turn, and a column for each turn."""
    if len(felt) < 2:
        return ""
    numbers = list(felt)[-CHART_TURNS:]
    leaders = list(dict.fromkeys(felt[number][0]["label"] for number in reversed(numbers)))[:CHART_EMOTIONS]
    shares = [{each["label"]: each["probability"] for each in felt[number]} for number in numbers]
    rows = "".join(
        f"<tr><th>{text(emotion)}</th>{''.join(_cell(share.get(emotion)) for share in shares)}</tr>"
        for emotion in reversed(leaders)
    )
    header = "".join(f"<th>{number}</th>" for number in numbers)
    return f'<table class="moved"><tr><th><h4>Emotion by turn</h4></th>{header}</tr>{rows}</table>'


def _cell(share: float | None) -> str:
    return "<td></td>" if share is None else f'<td style="--share: {share:.2f}">{share:.0%}</td>'


def _card(turn: Turn) -> str:
    trace = turn["trace"]
    alerts = "".join(line(each, "alert") for each in _alerts(trace))
    fixed = Reply(trace=trace).is_fixed_text
    halves, wholes = ({}, {}) if fixed else (_bar_sections(trace), _text_sections(trace))
    wholes["Time"] = "".join(_chip(f"{stage} {ms:,.0f} ms") for stage, ms in turn["milliseconds"].items())
    return f'{alerts}<div class="halves">{_titled(halves)}</div>{_titled(wholes)}'


def _alerts(trace: dict[str, Any]) -> list[str]:
    alerts = []
    if crisis := trace["crisis"]:
        kind = crisis["kind"].replace("_", " ")
        alerts.append(f"The crisis guard fired ({kind}). The reply is the operator's fixed text.")
    elif trace.get("english") is False:
        alerts.append("The message is not in English. The reply is the fixed notice.")
    if missing := trace.get("missing"):
        alerts.append(f"Answered without these stages, which were down: {', '.join(missing)}.")
    return alerts


def _bar_sections(trace: dict[str, Any]) -> dict[str, str]:
    own = {
        name.replace("_", " ").capitalize(): _bars(labels[:MOST_BARS])
        for name, labels in trace.get("details", {}).items()
        if not _OF_A_TURN.fullmatch(name)
    }
    return {"Emotion": _bars(trace["emotions"][:3]), "Topic": _bars(trace["topics"][:3])} | own


def _text_sections(trace: dict[str, Any]) -> dict[str, str]:
    if passage := trace["knowledge"]:
        knowledge = line(passage["text"]) + line(f"Source: {passage['source']}", "note")
    elif trace["knowledge_wanted"]:
        knowledge = line("Wanted, but none was found.")
    else:
        knowledge = line("Not wanted.") if trace["topics"] else ""  # only the graph has topics, and a gate
    retrieved = (f"<p><b>{each['score']:.2f}</b> {text(each['text'])}</p>" for each in trace["retrieved"])
    return {
        "Keywords by turn": _keywords(trace.get("details", {})),
        "Length": line(f"At least {trace['min_tokens']} tokens") if trace["min_tokens"] > 1 else "",
        "Knowledge": knowledge,
        "Retrieved replies": "".join(retrieved),
    }


def _keywords(details: dict[str, Labels]) -> str:
    backs = sorted({int(found[1]) for name in details if (found := _OF_A_TURN.fullmatch(name))}, reverse=True)
    lines = []
    for back in backs:
        emotion = "".join(f", {each['label']}" for each in details.get(f"turn_-{back}_emotion", []))
        words = "".join(_chip(each["label"]) for each in details.get(f"turn_-{back}_keywords", []))
        lines.append(f"<p><b>{'You' if back % 2 else 'Listener'}{text(emotion)}</b> {words}</p>")
    return "".join(lines)


def _titled(sections: dict[str, str]) -> str:
    return "".join(
        f"<section><h4>{text(title)}</h4><div>{body}</div></section>" for title, body in sections.items() if body
    )


def _bars(labels: Labels) -> str:
    return "".join(
        f'<div class="bar" style="--share: {each["probability"]:.3f}">'
        f"<span>{text(each['label'])}</span><span>{each['probability']:.0%}</span></div>"
        for each in labels
    )


def _chip(label: str) -> str:
    return f'<span class="chip">{text(label)}</span>'

"""The Wikipedia passages behind Wizard of Wikipedia and Topical-Chat."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from confide.conversation import Passage
from confide.corpora.files import find, read_json, read_json_lines, require


def read_passages(folder: Path) -> list[Passage]:
    """One passage a sentence, from the official `data.json` or from JSON Lines of titled articles."""
    articles = _shown_to_wizards(official) if (official := find(folder, "data.json")) else _collected(folder)
    passages = (Passage(text.strip(), html.unescape(title)) for title, sentences in articles for text in sentences)
    return list(dict.fromkeys(passage for passage in passages if passage.text))


def _shown_to_wizards(path: Path) -> Iterator[tuple[str, list[str]]]:
    for record in read_json(path):
        yield record["chosen_topic"], record["chosen_topic_passage"]
        for turn in record["dialog"]:
            for passage in turn.get("retrieved_passages", []):
                yield from passage.items()


def _collected(folder: Path) -> Iterator[tuple[str, list[str]]]:
    leads = (find(folder, name) for name in ("vital_leads.jsonl", "topical_chat_leads.jsonl"))
    for path in [require(folder, "wow_passages.jsonl"), *filter(None, leads)]:
        for record in read_json_lines(path):
            yield record["title"], record.get("sentences") or re.split(r"\n|(?<=\w\w[.!?]) (?=[A-Z])", record["text"])

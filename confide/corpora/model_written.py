"""The model-written examples that ship in `written/`, split by hash."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from confide.conversation import Conversation, Split
from confide.corpora.files import alternate, hash_split, read_json_lines
from confide.storage import digest

FOLDER = Path(__file__).with_name("written")
CONVERSATIONS = ("advice", "odd_turns", "personas")  # what a listener must handle besides news
# Their replies restate the news in one regular shape, which a small model can learn without losing the sense.
PLAIN_CONVERSATIONS = (*sorted(path.stem for path in FOLDER.glob("reflect_*.jsonl")), "who_did_what", "follow_ups")
FACT_CONVERSATIONS = ("facts", "passages", "reading", "unknown")  # a passage answers, just misses, or was not found
VARIED_CONVERSATIONS = ("setbacks", "ups_and_downs")  # with replies in their own words
SHORT_CONVERSATIONS = ("hard_times", "good_times", "everyday")  # with briefer replies


def read(folder: Path, split: Split, names: Sequence[str]) -> list[Conversation]:
    conversations = []
    for name in names:
        for record in _records(folder, name, split):
            turns = record["turns"]
            knowledge = [None] * (len(turns) // 2 - 1) + [record.get("knowledge")]
            conversation_id = f"{name}:{digest(*turns)}"
            conversations.append(Conversation(conversation_id, alternate(turns, knowledge), record.get("persona", "")))
    return conversations


def admits_ignorance(reply: str) -> bool:
    """Every written reply to a passage that lacks the answer has these words."""
    return "i don't know" in reply.lower()


def gate_examples(split: Split) -> list[tuple[str, bool]]:
    """Messages, and whether each asks for a fact."""
    return [(record["text"], record["wants_knowledge"]) for record in _records(FOLDER, "gate", split)]


def topic_examples(split: Split) -> list[tuple[str, str]]:
    return [(record["text"], record["topic"]) for record in _records(FOLDER, "topics", split)]


def guard_examples(split: Split) -> list[tuple[str, str | None]]:
    """Messages, and the kind of crisis in each, if any."""
    records = (record for name in ("guard", "guard_contrasts") for record in _records(FOLDER, name, split))
    return [(record["text"], record["kind"]) for record in records]


def _records(folder: Path, name: str, split: Split) -> Iterator[dict[str, Any]]:
    for record in read_json_lines(folder / f"{name}.jsonl"):
        if hash_split(record.get("text") or record["turns"][0]) == split:
            yield record

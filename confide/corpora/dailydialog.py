"""DailyDialog (Li et al., 2017), and the further test references of Gupta et al. (2019)."""

import re
from dataclasses import replace
from pathlib import Path

from confide.conversation import Alternative, ConfideError, Conversation, Message, Split
from confide.corpora.files import alternate, close_up, find, numbered, read_json_lines, read_lines, require

# One word for each of the corpus's ten topics, in its order.
TOPICS = ["everyday", "school", "culture", "feelings", "relationships", "travel", "health", "work", "politics", "money"]
ACTS = {"1": "inform", "2": "question", "3": "directive", "4": "commissive"}
FILE_NAMES: dict[Split, str] = {"train": "train", "valid": "validation", "test": "test"}


def read(folder: Path, split: Split) -> list[Conversation]:
    """Over a tenth of the held-out dialogues are also in the official training file, and are dropped from it."""
    conversations = _read_file(folder, FILE_NAMES[split])
    if split != "train":
        return conversations
    held_out = [name for name in ("validation", "test") if find(folder, f"dialogues_{name}.txt")]
    leaked = {_letters(each) for name in held_out for each in _read_file(folder, name)}
    return [each for each in conversations if _letters(each) not in leaked]


def read_multi_reference(folder: Path, split: Split) -> list[Conversation]:
    """Every turn after the first is a reply, so each dialogue comes once for each speaker. Test split only."""
    if split != "test":
        return []
    path = require(folder, "multireftest.jsonl", "multireftest.json")
    conversations = []
    for (name, record), original in zip(numbered(path, read_json_lines(path)), read(folder, split), strict=False):
        turns = record["dialogue"]
        further: list[list[str]] = [[], *(turn["responses"][1:] for turn in turns[:-1])]
        for side, listener in enumerate("AB"):
            messages = (
                Message(
                    "assistant" if position % 2 == side else "user",
                    close_up(turn["text"]),
                    act=turn["act"],
                    alternatives=tuple(Alternative(close_up(text)) for text in further[position] if text.strip()),
                )
                for position, turn in enumerate(turns)
            )
            conversations.append(Conversation(f"{name}/{listener}", tuple(messages), topic=original.topic))
    return conversations


def _read_file(folder: Path, name: str) -> list[Conversation]:
    path = require(folder, f"dialogues_{name}.txt")
    if labels := find(folder, f"dialogues_topic_{name}.txt"):
        topics = _topics(path, labels)
    elif labels := find(folder, "dialogues_topic.txt"):  # the official release labels only the unsplit corpus
        topics = _topics(require(folder, "dialogues_text.txt"), labels)
    else:
        topics = {}
    conversations = [
        Conversation(
            conversation_id,
            alternate(close_up(turn) for turn in line.split("__eou__") if turn.strip()),
            topic=topics.get(line),
        )
        for conversation_id, line in numbered(path, _lines(path))
    ]
    if not (labels := find(folder, f"dialogues_act_{name}.txt")):
        return conversations
    if len(acts := _lines(labels)) != len(conversations):
        raise ConfideError(f"{labels} must hold one line of acts for each line of {path.name}")
    return [_with_acts(each, line.split()) for each, line in zip(conversations, acts, strict=True)]


def _with_acts(conversation: Conversation, numbers: list[str]) -> Conversation:
    """One official dialogue has a label too few. It goes without, since the rest would be shifted."""
    if len(numbers) != len(conversation.messages):
        return conversation
    pairs = zip(conversation.messages, numbers, strict=True)
    return replace(conversation, messages=tuple(replace(message, act=ACTS[number]) for message, number in pairs))


def _letters(conversation: Conversation) -> str:
    return re.sub(r"[\W_]+", "", "".join(message.text for message in conversation.messages).lower())


def _lines(path: Path) -> list[str]:
    return [line.strip() for _, line in read_lines(path)]


def _topics(texts: Path, labels: Path) -> dict[str, str]:
    names = {str(number): topic for number, topic in enumerate(TOPICS, 1)}
    try:
        return {text: names[number] for text, number in zip(_lines(texts), _lines(labels), strict=True)}
    except (KeyError, ValueError):
        raise ConfideError(f"{labels} must hold one topic, 1 to 10, for each line of {texts.name}") from None

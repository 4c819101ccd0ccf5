"""Wizard of Wikipedia (Dinan et al., 2019): the official files, or extracts with the checked sentences only."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from confide.conversation import Conversation, Message, Split
from confide.corpora.files import alternate, numbered, read_json, read_split

NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train.json",),
    "valid": ("valid_random_split.json", "valid_seen_checked.json"),
    "test": ("test_random_split.json", "test_seen_checked.json"),
}


def read(folder: Path, split: Split) -> list[Conversation]:
    return read_split(folder, split, NAMES, parse)


def parse(path: Path) -> Iterator[Conversation]:
    for conversation_id, record in numbered(path, read_json(path)):
        if "dialog" in record:
            yield Conversation(conversation_id, tuple(map(_official_turn, record["dialog"])))
        else:
            checked = [next(iter(sentences), None) for sentences in record["meta"]]
            yield Conversation(conversation_id, alternate(chain(*record["dialogue"]), checked))


def _official_turn(turn: dict[str, Any]) -> Message:
    if "Wizard" not in turn["speaker"]:
        return Message("user", turn["text"].strip())
    sentence = next(iter(turn.get("checked_sentence", {}).values()), None)
    return Message("assistant", turn["text"].strip(), None if sentence == "no_passages_used" else sentence)

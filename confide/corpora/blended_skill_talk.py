"""Blended Skill Talk (Smith et al., 2020): the official files, or a conversion to plain lists of turns."""

from collections.abc import Iterator
from pathlib import Path

from confide.conversation import Conversation, Split
from confide.corpora.files import alternate, close_up, numbered, read_json, read_split

NAMES: dict[Split, tuple[str, ...]] = {"train": ("train.json",), "valid": ("valid.json",), "test": ("test.json",)}


def read(folder: Path, split: Split) -> list[Conversation]:
    return read_split(folder, split, NAMES, parse)


def parse(path: Path) -> Iterator[Conversation]:
    for conversation_id, record in numbered(path, read_json(path)):
        if "dialog" in record:  # the guided worker, who speaks second, is the listener
            opening = [record["free_turker_utterance"], record["guided_turker_utterance"]]
            turns, persona = opening + [text for _, text in record["dialog"]], record["personas"][1]
        else:
            turns, persona = record["dialogue"], record["listener persona"]
        yield Conversation(conversation_id, alternate(map(close_up, turns)), " ".join(persona))

"""Topical-Chat (Gopalakrishnan et al., 2019). It names the section behind a turn but no sentence."""

from collections.abc import Iterator
from pathlib import Path

from confide.conversation import Conversation, Message, Split
from confide.corpora.files import read_json, read_split


def read(folder: Path, split: Split) -> list[Conversation]:
    def names(half: str) -> dict[Split, tuple[str, ...]]:
        files: dict[Split, str] = {"train": "train", "valid": f"valid_{half}", "test": f"test_{half}"}
        return {each: (f"conversations/{name}.json", f"conversations_{name}.json") for each, name in files.items()}

    # The frequent and rare halves share one official training file.
    both = read_split(folder, split, names("freq"), _parse) + read_split(folder, split, names("rare"), _parse)
    return list({conversation.id: conversation for conversation in both}.values())


def _parse(path: Path) -> Iterator[Conversation]:
    for conversation_id, record in read_json(path).items():
        messages = (
            Message("user" if turn["agent"] == "agent_1" else "assistant", turn["message"].strip())
            for turn in record["content"]
        )
        yield Conversation(conversation_id, tuple(messages))

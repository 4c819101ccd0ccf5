"""A conversation as the browser holds it: for each turn, the user's `message` and the fields of its `Reply`."""

from dataclasses import asdict
from typing import Any

from confide.ratings.records import Messages
from ui.client import Reply

Turn = dict[str, Any]


def new_turn(message: str, reply: Reply | None = None) -> Turn:
    return {"message": message} | asdict(reply or Reply())


def messages_of(turns: list[Turn]) -> Messages:
    said = (each for turn in turns for each in (("user", turn["message"]), ("assistant", turn["text"])))
    return [{"role": role, "content": text} for role, text in said if text]

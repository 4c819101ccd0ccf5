"""The conversations that people wrote or approved, as a corpus."""

import json
from collections.abc import Iterator
from pathlib import Path

from confide.conversation import ConfideError
from confide.ratings.records import QUESTIONS, Candidate, Item, Messages, with_persona
from confide.ratings.store import RatingStore
from confide.storage import digest, new_file


def export(store: RatingStore, out: Path, min_score: float) -> int:
    """Writes OpenAI `messages` as JSON Lines, each conversation once, and returns how many."""
    conversations = {digest(json.dumps(messages)): messages for messages in _conversations(store, min_score)}
    if not conversations:
        raise ConfideError(
            f"{store.path} has nothing to export: no guided writing, and outside its test set "
            f"no A/B winner and no reply scored {min_score:g} or more"
        )
    lines = (json.dumps({"id": name, "messages": messages}) + "\n" for name, messages in conversations.items())
    with new_file(out) as path:
        path.write_text("".join(lines))
    return len(conversations)


def _conversations(store: RatingStore, min_score: float) -> Iterator[Messages]:
    for writing in store.writings():
        yield with_persona(writing.persona, writing.messages)
    items = [item for item in store.rated_items() if item.trainable]
    # The better of two replies may still be a poor one, and its scores say so.
    poor = [item.candidates[0].messages for item in items if item.task == "scales" and not _approved(item, min_score)]
    for item in items:
        if (approved := _approved(item, min_score)) and approved.messages not in poor:
            yield approved.messages


def _approved(item: Item, min_score: float) -> Candidate | None:
    questions = QUESTIONS[item.task]
    if item.task == "scales":
        return item.candidates[0] if all(item.mean(question) >= min_score for question in questions) else None
    first, *others = map(item.winner, questions)
    return first if all(other is first for other in others) else None

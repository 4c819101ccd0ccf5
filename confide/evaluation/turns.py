"""The turns that systems are tested on: from a corpus, from a user's conversations, or from an exported file."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from confide.conversation import Alternative, ConfideError, Conversation, Exchange, Message, Split
from confide.corpora import CORPORA, read_corpus
from confide.corpora.own_conversations import conversations_of, from_messages
from confide.corpora.rows import Row, read_rows
from confide.storage import digest

RIVALS = 99


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    exchange: Exchange
    skill: str | None = None
    # What the true reply and the true passage are ranked against.
    rival_replies: tuple[str, ...] = ()
    rival_passages: tuple[str, ...] = ()

    @property
    def dialogue(self) -> str:
        """Where both speakers are listeners in turn, the two conversations are one dialogue."""
        return re.sub("/[AB]$", "", self.exchange.conversation.id)

    def record(self) -> dict[str, Any]:
        """As `confide data export` writes it. A system may see `messages` only; the rest is for scoring."""
        conversation, reply = self.exchange.conversation, self.exchange.reply
        persona = [{"role": "system", "content": conversation.persona}] if conversation.persona else []
        fields = {
            "id": self.id,
            "conversation": conversation.id,
            "messages": persona + [{"role": each.role, "content": each.text} for each in self.exchange.context],
            "reference": reply.text,
            "other_references": [each.text for each in reply.alternatives],
            "reference_acts": list(filter(None, [reply.act, *(each.act for each in reply.alternatives)])),
            "emotion": conversation.emotion,
            "topic": conversation.topic,
            "knowledge": reply.knowledge,
            "skill": self.skill,
        }
        return {name: value for name, value in fields.items() if value or name == "reference"}

    def truth(self) -> dict[str, Any]:
        """The columns that metrics compare a system's outputs with."""
        record = self.record()
        record["references"] = [record["reference"], *record.get("other_references", ())]
        record.setdefault("reference_acts", [])
        # Topical-Chat is about knowledge but names no passages, so it says nothing of the gate.
        grounded = self.id.startswith("wizard-of-wikipedia/") or "knowledge" in record
        if grounded or self.skill in ("empathy", "persona"):
            record["wants_knowledge"] = "knowledge" in record
        return record


def corpus_turns(names: Sequence[str], split: Split) -> list[Turn]:
    turns = []
    for name in dict.fromkeys(names):
        if name not in CORPORA:
            raise ConfideError(f"no corpus is named {name!r}; choose from {', '.join(CORPORA)}")
        conversations = [replace(each, id=f"{name}/{each.id}") for each in read_corpus(name, split)]
        if not (found := _turns_of(conversations, CORPORA[name].skill)):
            raise ConfideError(f"the {split} split of {name} has no listener turns")
        turns += found
    return turns


def file_turns(path: Path, split: Split) -> list[Turn]:
    """All of the file, or as "valid" the tenth that training holds out."""
    rows = read_rows(path)
    if "reference" in rows[0].fields:
        return row_turns(rows)
    conversations = read_corpus(str(path.absolute()), split) if split == "valid" else conversations_of(rows)
    if not (turns := _turns_of(conversations, None)):
        raise ConfideError(f"{path} has no {split} turn: none in which an assistant message follows another message")
    return turns


def row_turns(rows: Sequence[Row]) -> list[Turn]:
    """From rows that each hold a `reference`. A row without an id is known by its position."""
    turns: dict[str, Turn] = {}
    for number, row in enumerate(rows, 1):
        turn = _row_turn(row, row.optional("id") or str(number))
        if turns.setdefault(turn.id, turn) is not turn:
            row.refuse(f"the id {turn.id} is used twice")
    return list(turns.values())


def sample_turns(turns: Sequence[Turn], count: int | None) -> list[Turn]:
    """The same turns whatever the seed, and a smaller sample lies within a larger one."""
    if count is None:
        return list(turns)
    chosen = set(sorted((turn.id for turn in turns), key=digest)[:count])
    return [turn for turn in turns if turn.id in chosen]


def with_rivals(turns: Sequence[Turn], everything: Sequence[Turn]) -> list[Turn]:
    """Rivals come from the whole test set's turns of the same skill. Too small a set gives none."""
    replies: dict[str | None, dict[str, None]] = {}
    for turn in everything:
        replies.setdefault(turn.skill, {})[turn.exchange.reply.text] = None
    pools = {skill: list(texts) for skill, texts in replies.items()}
    passages = list({text: None for turn in everything if (text := turn.exchange.reply.knowledge)})

    def draw(turn: Turn, pool: list[str], true: str | None, first: Sequence[str | None] = ()) -> tuple[str, ...]:
        if not true or len(pool) <= RIVALS:
            return ()
        drawn = dict.fromkeys([*first, *random.Random(turn.id).sample(pool, RIVALS + 1)])
        return tuple(text for text in drawn if text and text != true)[:RIVALS]

    return [
        replace(
            turn,
            rival_replies=draw(turn, pools[turn.skill], turn.exchange.reply.text),
            # The passages of its own conversation are on the same topic, and so the hard ones.
            rival_passages=draw(
                turn,
                passages,
                turn.exchange.reply.knowledge,
                [m.knowledge for m in turn.exchange.conversation.messages],
            ),
        )
        for turn in turns
    ]


def _turns_of(conversations: Sequence[Conversation], skill: str | None) -> list[Turn]:
    exchanges = (exchange for conversation in conversations for exchange in conversation.exchanges())
    return [Turn(f"{each.conversation.id}/{len(each.context) + 1}", each, skill) for each in exchanges]


def _row_turn(row: Row, turn_id: str) -> Turn:
    if isinstance(row.fields.get("messages"), list):
        conversation = from_messages(row, 0)
    else:
        message = row.optional("message")
        conversation = Conversation("", (Message("user", message),) if message else (), emotion=row.optional("emotion"))
    others, acts = row.texts("other_references"), row.texts("reference_acts")
    labels = acts if len(acts) == 1 + len(others) else [*acts[:1], *[None] * (1 + len(others))]
    alternatives = tuple(map(Alternative, others, labels[1:]))
    reply = Message("assistant", row.text("reference"), row.optional("knowledge"), labels[0], alternatives)
    context = conversation.messages
    conversation = replace(
        conversation, id=row.optional("conversation", "conversation_id") or turn_id, messages=(*context, reply)
    )
    return Turn(turn_id, Exchange(conversation, context, reply), row.optional("skill"))

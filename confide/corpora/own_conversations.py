"""A user's conversations: OpenAI `messages` as JSON Lines, or a table with one turn in each row."""

from collections.abc import Sequence
from pathlib import Path

from confide.conversation import Conversation, Message, Role
from confide.corpora.rows import Row, read_rows

ROLES: dict[str, Role] = {"user": "user", "speaker": "user", "assistant": "assistant", "listener": "assistant"}
PERSONA_ROLES = ("system", "developer")


def read_conversations(path: Path) -> list[Conversation]:
    return conversations_of(read_rows(path))


def conversations_of(rows: Sequence[Row]) -> list[Conversation]:
    if "messages" not in rows[0].fields:
        grouped: dict[str, list[Row]] = {}
        for row in rows:
            grouped.setdefault(row.text("conversation_id", "conversation"), []).append(row)
        return [_conversation(name, turns, turns) for name, turns in grouped.items()]
    conversations: dict[str, Conversation] = {}
    for number, row in enumerate(rows, 1):
        conversation = from_messages(row, number)
        if conversations.setdefault(conversation.id, conversation) is not conversation:
            row.refuse(f"the id {conversation.id} is used twice")
    return list(conversations.values())


def from_messages(row: Row, number: int) -> Conversation:
    messages = row.fields.get("messages")
    if not (messages and isinstance(messages, list) and all(isinstance(each, dict) for each in messages)):
        row.refuse("messages must be a list of objects with a role and a content")
    turns = [Row(row.path, row.line, each | {"content": _joined(each.get("content"))}) for each in messages]
    return _conversation(row.optional("id") or str(number), turns, [row])


def _joined(content: object) -> object:
    """OpenAI's format allows a list of text parts."""
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        return "\n".join(str(part["text"]) for part in content)
    return content


def _conversation(name: str, turns: Sequence[Row], labelled: Sequence[Row]) -> Conversation:
    persona, messages = [], []
    for turn in turns:
        role, text = turn.text("role").lower(), turn.text("content", "text")
        if role in PERSONA_ROLES:
            persona.append(text)
        elif role in ROLES:
            messages.append(Message(ROLES[role], text, turn.optional("knowledge"), turn.optional("act")))
        else:
            turn.refuse("the role must be user, assistant or system")
    emotion, topic = (next(filter(None, (row.optional(key) for row in labelled)), None) for key in ("emotion", "topic"))
    return Conversation(name, tuple(messages), "\n".join(persona), emotion, topic)

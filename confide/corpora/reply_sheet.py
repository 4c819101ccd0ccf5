"""The records of a reply bank, from a user's sheet or from a corpus."""

from pathlib import Path

from confide.conversation import ConfideError
from confide.corpora import read_exchanges
from confide.corpora.rows import read_rows


def sheet_replies(path: Path) -> list[dict[str, str]]:
    """A row without an id is known by its position among the rows."""
    records, lines = [], dict[str, int]()
    for number, row in enumerate(read_rows(path, ["reply"]), 1):
        record = {"id": row.optional("id") or f"row-{number}", "text": row.text("reply")}
        if (first := lines.setdefault(record["id"], row.line)) != row.line:
            row.refuse(f"the id {record['id']} is used twice, first on line {first}")
        example = row.optional("example_message")
        records.append(record | ({"example_message": example} if example else {}))
    return records


def corpus_replies(name: str) -> list[dict[str, str]]:
    """Each different training reply, under the id of its first turn."""
    ids: dict[str, str] = {}
    for each in read_exchanges(name, "train"):
        if each.reply.text:
            ids.setdefault(each.reply.text, f"{each.conversation.id}/{len(each.context) + 1}")
    if not ids:
        raise ConfideError(f"{name} has no training replies")
    return [{"id": turn, "text": text} for text, turn in ids.items()]

"""Seeded properties of the readers of a user's files: what is read can be used, and the rest is refused by name."""

import csv
import dataclasses
import gzip
import json
import lzma
import random

import pytest

from confide.config import read_yaml
from confide.conversation import ConfideError
from confide.corpora.articles import read_articles
from confide.corpora.own_conversations import read_conversations
from confide.corpora.reply_sheet import sheet_replies
from confide.corpora.rows import read_rows
from confide.evaluation.cases import read_cases
from confide.evaluation.reply_files import read_reply_file
from confide.evaluation.turns import file_turns
from confide.pipeline.labelling import read_messages
from tests.odd_text import odd_text

SAID = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello", "knowledge": "Ice", "act": "b"}]
TURN = {"id": "a", "message": "Hi", "reference": "Hello", "other_references": ["Hey"], "reference_acts": ["b", "b"]}


def replies(path):
    turns = {turn.id: turn for turn in file_turns(path, "test")}
    return [run.join(turns) for runs in read_reply_file(path).values() for run in runs]


def messages(path):
    rows, column = read_messages(path, None)
    return [row.optional(column) for row in rows]


# Each reader, with a row that it accepts.
READERS = {
    "conversations": (read_conversations, {"id": "a", "messages": SAID, "emotion": "sad"}),
    "turns": (lambda path: file_turns(path, "test"), TURN),
    "replies": (replies, TURN | {"reply": "Hey", "samples": ["Hey"], "emotions": ["sad"], "system": "a"}),
    "sheet": (sheet_replies, {"id": "a", "reply": "Hello", "example_message": "Hi"}),
    "articles": (read_articles, {"title": "Ice", "text": "Ice is cold.", "url": "ice.html"}),
    "cases": (read_cases, {"message": "Hi", "emotion": "sad", "crisis": "none"}),
    "messages": (messages, {"message": "Hi"}),
}


def changed(value, draw):
    if draw.random() < 0.04:
        return draw.choice([None, True, 7, 1.5, float("nan"), [], {}, [[]], [None], {"text": 1}, ""])
    if isinstance(value, dict):
        return {key: changed(each, draw) for key, each in value.items() if draw.random() > 0.03}
    if isinstance(value, list):
        return [changed(each, draw) for each in value]
    return odd_text(draw) if draw.random() < 0.3 else value


def damaged(data, draw):
    at = draw.randrange(len(data))
    return draw.choice([data[:at], data[:at] + draw.randbytes(2) + data[at + 2 :], data[:at] + data[at + 1 :], data])


def read_or_refused(read, path):
    """All that is read must reach a tokenizer or a terminal, and neither takes half of a surrogate pair."""
    try:
        found = read(path)
    except ConfideError as error:
        assert path.name in str(error)
        return "refused"
    json.dumps(found, default=dataclasses.asdict, ensure_ascii=False).encode()
    return "read"


@pytest.mark.parametrize("name", READERS)
def test_any_value_in_any_field_is_read_or_refused(tmp_path, name):
    (read, row), draw, outcomes = READERS[name], random.Random(0), set()
    for _ in range(300):
        (path := tmp_path / "rows.jsonl").write_text(json.dumps(changed(row, draw)))
        outcomes.add(read_or_refused(read, path))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".xz", lzma.compress)])
def test_a_file_with_damaged_bytes_is_read_or_refused(tmp_path, suffix, pack):
    data, draw, outcomes = pack(json.dumps({"messages": SAID}).encode()), random.Random(0), set()
    for _ in range(200):
        (path := tmp_path / f"rows.jsonl{suffix}").write_bytes(damaged(data, draw))
        outcomes.add(read_or_refused(read_conversations, path))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("suffix", ["txt", "md", "html"])
def test_any_document_is_read_or_refused(tmp_path, suffix):
    draw, outcomes = random.Random(0), set()
    for _ in range(100):
        title = draw.choice(["", f"---\ntitle: {json.dumps(odd_text(draw))}\n---\n", "# &#xD83D;&#0;\n"])
        (path := tmp_path / f"page.{suffix}").write_text(title + odd_text(draw), errors="surrogatepass")
        outcomes.add(read_or_refused(read_articles, path))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_any_cell_that_a_spreadsheet_writes_comes_back(tmp_path, delimiter):
    draw = random.Random(0)
    cells = [f'{odd_text(draw)}{draw.choice(",;|")}"'.replace("\0", "").replace("\r", "") for _ in range(300)]
    cells = [cell.encode(errors="replace").decode() for cell in cells]
    with (tmp_path / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "reply"), *enumerate(cells)])
    assert [row.fields["reply"] for row in read_rows(tmp_path / "sheet.csv")] == cells


@pytest.mark.parametrize("text", ["a: 2020-13-45", "[" * 5000, "a: !!int x", "a: \0", "- a", "a: *b"], ids=len)
def test_settings_that_are_not_yaml_are_refused_by_name(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text)
    assert read_or_refused(read_yaml, tmp_path / "settings.yaml") == "refused"

"""Switchboard as kgCVAE uses it (Zhao et al., 2017): lower case, with no punctuation.

Where the authors' training file is missing, SwDA is brought to that form and stands in for it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from confide.conversation import Alternative, Conversation, Message, Split
from confide.corpora.files import find, numbered, read_json, read_json_lines, require
from confide.corpora.swda import Call, Utterance, read_calls

JOINED_WORDS = 36
OVERLAP = Path(__file__).with_name("switchboard_overlap.json")  # SwDA's calls that are in kgCVAE's held-out files


def read(folder: Path, split: Split) -> list[Conversation]:
    names = f"{split}.jsonl", f"kgcvae_{split}.jsonl"
    if split != "train" or find(folder, *names):
        path = require(folder, *names)
        calls = [_call(number, record) for number, record in numbered(path, read_json_lines(path))]
    else:
        held_out = set(read_json(OVERLAP))
        calls = [_as_spoken(call) for call in read_calls(folder) if call.number not in held_out]
    return [each for call in calls for each in call.conversations()]


def read_multi_reference(folder: Path, split: Split) -> list[Conversation]:
    """One conversation for each context, which ends in the first reference. There is only a test split."""
    if split != "test":
        return []
    path = require(folder, "test_multi_ref.json", "*multi_ref*.jsonl")
    records = read_json_lines(path) if ".jsonl" in path.suffixes else read_json(path)
    conversations = (_with_references(number, record) for number, record in numbered(path, records))
    return [each for each in conversations if each.messages[-1].text]


def _call(number: str, record: dict[str, Any]) -> Call:
    said = [Utterance(who, _spoken(text), labels[0]) for who, text, labels in record["utts"] if text != "<d>"]
    return Call(number, record["topic"].strip(' "').lower(), [each for each in said if each.text])


def _with_references(number: str, record: dict[str, Any]) -> Conversation:
    if "context" in record:  # the authors' file, where a turn is "... A: text"; the other form is CoTK's
        turns = (turn.partition(":") for turn in record["context"])
        said = [[who.strip()[-1:], re.sub("</?s>", "", text).strip(), [""]] for who, _, text in turns]
        responses = zip(record["resp_dialog_acts"], record["responses"], strict=True)
        record = {"topic": ""} | record | {"utts": said, "responses": responses}
    call = _call(number, record)
    first, *others = (Alternative(_spoken(text), act) for act, text in record["responses"])
    context = [
        Message("assistant" if each.caller == record["speaker"] else "user", each.text) for each in call.utterances
    ]
    reply = Message("assistant", first.text, act=first.act, alternatives=tuple(each for each in others if each.text))
    return Conversation(number, (*context, reply), topic=call.topic, first_scored=len(context))


def _spoken(text: str) -> str:
    """SwDA's transcribers wrote "uh-huh" where those of the kgCVAE files wrote "um-hum"."""
    return " ".join(re.findall(r"[\w']+(?:-\w+)*", text.lower().replace("um-hum", "uh-huh")))


def _as_spoken(call: Call) -> Call:
    return replace(call, utterances=list(_joined(call)))


def _joined(call: Call) -> Iterator[Utterance]:
    """SwDA cuts at clauses and kgCVAE at pauses, so a caller's clauses are joined, under the longest one's act."""
    for caller, clauses in groupby(call.utterances, lambda each: each.caller):
        runs: list[list[Utterance]] = []
        for clause in clauses:
            if not runs or sum(len(each.text.split()) for each in [*runs[-1], clause]) > JOINED_WORDS:
                runs.append([])
            runs[-1].append(clause)
        for run in runs:
            longest = max(run, key=lambda each: len(each.text))
            yield Utterance(caller, _spoken(" ".join(each.text for each in run)), longest.act)

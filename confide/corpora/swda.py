"""The Switchboard Dialog Act Corpus (Jurafsky et al., 1997), in Christopher Potts's release.

Both callers reply, so a call is two conversations: one with each caller as the listener.
"""

import csv
import io
import re
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from confide.conversation import Conversation, Message, Split
from confide.corpora.files import close_up, hash_split, require

# The manual's clusters of tags, under the names that the kgCVAE files use.
_CLUSTERS = {
    "statement-non-opinion": "sd",
    "acknowledge_(backchannel)": "b",
    "statement-opinion": "sv fx",
    "abandoned_or_turn-exit/uninterpretable": "% %-",
    "agree/accept": "aa",
    "appreciation": "ba fe",
    "yes-no-question": "qy qr",
    "yes_answers": "ny",
    "conventional-closing": "fc",
    "wh-question": "qw",
    "no_answers": "nn",
    "response_acknowledgement": "bk",
    "hedge": "h",
    "declarative_yes-no-question": "qy^d",
    "backchannel_in_question_form": "bh",
    "quotation": "^q",
    "summarize/reformulate": "bf",
    "other": 'o fo fw " by bc',
    "affirmative_non-yes_answers": "na ny^e",
    "action-directive": "ad",
    "collaborative_completion": "^2",
    "repeat-phrase": "b^m",
    "open-question": "qo",
    "rhetorical-questions": "qh",
    "hold_before_answer/agreement": "^h",
    "reject": "ar",
    "negative_non-no_answers": "ng nn^e",
    "signal-non-understanding": "br",
    "other_answers": "no",
    "conventional-opening": "fp",
    "or-clause": "qrr",
    "dispreferred_answers": "arp nd",
    "3rd-party-talk": "t3",
    "offers,_options_commits": "oo co cc",
    "maybe/accept-part": "aap am",
    "self-talk": "t1",
    "downplayer": "bd",
    "tag-question": "^g",
    "declarative_wh-question": "qw^d",
    "apology": "fa",
    "thanking": "ft",
}
ACTS = {tag: act for act, tags in _CLUSTERS.items() for tag in tags.split()}
CONTINUATION = "+"
# Transcribers' comments, noises, and the brackets around fillers and restarts.
_MARKUP = re.compile(r"\*.*|<+[^>]*>+|\{[A-Z] |[{}\[\]+/#()]|(?<!\S)-+(?!\w)")


@dataclass(frozen=True, slots=True)
class Utterance:
    caller: str
    text: str
    act: str


@dataclass(frozen=True, slots=True)
class Call:
    number: str
    topic: str
    utterances: Sequence[Utterance]

    def conversations(self) -> Iterator[Conversation]:
        for listener in "AB":
            messages = (
                Message("assistant" if each.caller == listener else "user", each.text, act=each.act)
                for each in self.utterances
            )
            yield Conversation(f"{self.number}/{listener}", tuple(messages), topic=self.topic)


def read(folder: Path, split: Split) -> list[Conversation]:
    return [each for call in read_calls(folder) if hash_split(call.number) == split for each in call.conversations()]


@cache
def read_calls(folder: Path) -> list[Call]:
    topics, calls = {}, {}
    for name, content in _files(folder):
        rows = list(csv.DictReader(io.StringIO(content.decode("latin-1"))))
        if name.endswith("swda-metadata.csv"):
            topics = {row["conversation_no"]: row["topic_description"].lower() for row in rows}
        elif rows:
            calls[rows[0]["conversation_no"]] = _utterances(rows)
    return [Call(number, topics[number], utterances) for number, utterances in sorted(calls.items())]


def _files(folder: Path) -> Iterator[tuple[str, bytes]]:
    wanted = re.compile(r"(^|/)(sw_\w+\.utt|swda-metadata)\.csv$")
    path = require(folder, "swda-metadata.csv", "swda.zip", "swda.tar")
    if path.suffix == ".csv":
        yield from ((each.name, each.read_bytes()) for each in path.parent.rglob("*.csv") if wanted.search(each.name))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield from ((name, zipped.read(name)) for name in zipped.namelist() if wanted.search(name))
    else:
        with tarfile.open(path) as archive:
            for member in archive:
                if wanted.search(member.name) and (file := archive.extractfile(member)):
                    yield member.name, file.read()


def _utterances(rows: list[dict[str, str]]) -> list[Utterance]:
    """Noises are dropped, and an utterance that was interrupted is put back together."""
    utterances: list[Utterance] = []
    latest: dict[str, int] = {}
    for row in rows:
        caller, text = row["caller"], close_up(" ".join(_MARKUP.sub(" ", row["text"]).split()))
        tag = re.sub(r"[()@*\s]", "", re.split(r"[,;]", row["act_tag"])[0])
        act = ACTS.get(tag) or ACTS.get(re.sub(r"(?<=.)\^.*", "", tag))
        if tag.startswith(CONTINUATION) and caller in latest:
            start = utterances[latest[caller]]
            utterances[latest[caller]] = Utterance(caller, f"{start.text} {text}".strip(), start.act)
        elif act and re.search(r"\w", text):
            latest[caller] = len(utterances)
            utterances.append(Utterance(caller, text, act))
    return utterances

"""EPITOME's Reddit portion (Sharma et al., 2020): replies that trained annotators rated for empathy."""

from dataclasses import dataclass, field
from pathlib import Path

from confide.conversation import Split
from confide.corpora.files import require
from confide.corpora.rows import read_rows
from confide.storage import digest

LICENCE = "non-commercial research, with citation"
FILES = {"reactions": "emotional-reactions", "interpretations": "interpretations", "explorations": "explorations"}


@dataclass(frozen=True)
class RatedReply:
    post: str
    reply: str
    split: Split
    rationales: dict[str, list[str]] = field(default_factory=dict)  # only the mechanisms that it shows


def read(folder: Path) -> list[RatedReply]:
    """It has no official split, so it is split by post: 70% to train, 10% to validate and 20% to test."""
    replies: dict[tuple[str, str], RatedReply] = {}
    for mechanism, name in FILES.items():
        for row in read_rows(require(folder, f"{name}-reddit.csv")):
            tenth = int(digest(row.text("sp_id")), 16) % 10
            split: Split = "train" if tenth < 7 else "valid" if tenth == 7 else "test"
            new = RatedReply(row.text("seeker_post"), row.text("response_post"), split)
            reply = replies.setdefault((row.text("sp_id"), row.text("rp_id")), new)
            if row.text("level") != "0":
                reply.rationales[mechanism] = list(filter(None, map(str.strip, row.fields["rationales"].split("|"))))
    return list(replies.values())

"""EmoCause (Kim et al., 2021): situations in which annotators marked the words that cause the emotion."""

from pathlib import Path
from typing import NamedTuple

from confide.corpora.files import read_json, require


class Situation(NamedTuple):
    conversation: str  # its id in EmpatheticDialogues
    text: str
    causes: frozenset[str]  # in lower case


def read(folder: Path, split: str) -> list[Situation]:
    """The "valid" file also holds situations from the test split of EmpatheticDialogues."""
    return [
        Situation(each["conv_id"], each["original_situation"], frozenset(map(str.lower, each["labels"])))
        for each in read_json(require(folder, f"{split}.json"))
    ]

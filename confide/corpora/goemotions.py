"""GoEmotions (Demszky et al., 2020): Reddit comments, each as a conversation of one message."""

from pathlib import Path

from confide.conversation import Conversation, Message, Split
from confide.corpora.files import read_lines, require


def read(folder: Path, split: Split) -> list[Conversation]:
    """Only the comments that have exactly one label."""
    names = [line for _, line in read_lines(require(folder, "emotions.txt"))]
    rows = (line.split("\t") for _, line in read_lines(require(folder, f"{'dev' if split == 'valid' else split}.tsv")))
    return [
        Conversation(name, (Message("user", text),), emotion=names[int(label)])
        for text, label, name in rows
        if "," not in label
    ]

"""PersonaChat and ConvAI2 (Zhang et al., 2018), in ParlAI's numbered-line format."""

from collections.abc import Iterator
from pathlib import Path

from confide.conversation import ConfideError, Conversation, Split
from confide.corpora import blended_skill_talk
from confide.corpora.files import alternate, close_up, numbered, read_lines, read_split

NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train_self_original_no_cands.txt", "train_self_original.txt"),
    "valid": ("valid_self_original_no_cands.txt", "valid_self_original.txt"),
    "test": ("test_self_original.txt", "personachat_test_both_original.json"),
}
OWN, PARTNER = "your persona: ", "partner's persona: "


def read(folder: Path, split: Split) -> list[Conversation]:
    return read_split(folder, split, NAMES, _parse)


def _parse(path: Path) -> Iterator[Conversation]:
    if ".json" in path.suffixes:  # the same conversion as Blended Skill Talk's
        yield from blended_skill_talk.parse(path)
        return
    dialogues: list[list[str]] = []
    for number, line in read_lines(path):
        position, _, text = line.partition(" ")
        if position == "1":
            dialogues.append([])
        if not dialogues or not position.isdecimal() or not ("\t" in text or text.startswith((OWN, PARTNER))):
            raise ConfideError(f"{path}, line {number}: expected a number, then a persona or message<TAB>reply")
        dialogues[-1].append(text)
    for conversation_id, lines in numbered(path, dialogues):
        persona = " ".join(line.removeprefix(OWN) for line in lines if line.startswith(OWN))
        turns = [close_up(turn) for line in lines if "\t" in line for turn in line.split("\t")[:2]]
        yield Conversation(conversation_id, alternate(turns), persona)

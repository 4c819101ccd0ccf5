"""DailyDialog (Li et al., 2017)."""

from pathlib import Path

from confide.conversation import ConfideError, Conversation, Split
from confide.corpora.files import alternate, close_up, find, numbered, read_lines, require

# One word for each of the corpus's ten topics, in its order.
TOPICS = ["everyday", "school", "culture", "feelings", "relationships", "travel", "health", "work", "politics", "money"]


def read(folder: Path, split: Split) -> list[Conversation]:
    name = "validation" if split == "valid" else split
    path = require(folder, f"dialogues_{name}.txt")
    if labels := find(folder, f"dialogues_topic_{name}.txt"):
        topics = _topics(path, labels)
    elif labels := find(folder, "dialogues_topic.txt"):  # the official release labels only the unsplit corpus
        topics = _topics(require(folder, "dialogues_text.txt"), labels)
    else:
        topics = {}
    return [
        Conversation(
            conversation_id,
            alternate(close_up(turn) for turn in line.split("__eou__") if turn.strip()),
            topic=topics.get(line),
        )
        for conversation_id, line in numbered(path, _lines(path))
    ]


def _lines(path: Path) -> list[str]:
    return [line.strip() for _, line in read_lines(path)]


def _topics(texts: Path, labels: Path) -> dict[str, str]:
    names = {str(number): topic for number, topic in enumerate(TOPICS, 1)}
    try:
        return {text: names[number] for text, number in zip(_lines(texts), _lines(labels), strict=True)}
    except (KeyError, ValueError):
        raise ConfideError(f"{labels} must hold one topic, 1 to 10, for each line of {texts.name}") from None

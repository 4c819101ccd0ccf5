"""The corpora by name. Every reader returns conversations."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from confide.conversation import ConfideError, Conversation, Exchange, Split
from confide.corpora import (
    blended_skill_talk,
    dailydialog,
    empathetic_dialogues,
    model_written,
    newsgroups,
    personachat,
    topical_chat,
    wizard_of_wikipedia,
)
from confide.storage import data_home


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Path, Split], list[Conversation]]
    folder: str | Path  # under CONFIDE_DATA, unless absolute
    licence: str


CORPORA = {
    "empathetic-dialogues": Corpus(empathetic_dialogues.read, "empathetic_dialogues", "CC BY-NC 4.0"),
    "wizard-of-wikipedia": Corpus(wizard_of_wikipedia.read, "wizard_of_wikipedia", "CC BY 4.0, text CC BY-SA 3.0"),
    "topical-chat": Corpus(topical_chat.read, "wizard_of_wikipedia/topical_chat", "CDLA-Sharing 1.0"),
    "personachat": Corpus(personachat.read, "personachat", "CC BY 4.0"),
    "blended-skill-talk": Corpus(blended_skill_talk.read, "blended_skill_talk", "CC BY-NC"),
    "dailydialog": Corpus(dailydialog.read, "dailydialog", "CC BY-NC-SA 4.0"),
    "newsgroups": Corpus(newsgroups.read, "newsgroups", "none stated"),
    "model-written": Corpus(model_written.read, model_written.FOLDER, "the project's own"),
}


def read_corpus(name: str, split: Split) -> tuple[Conversation, ...]:
    if name not in CORPORA:
        raise ConfideError(f"no corpus is named {name!r}; choose from {', '.join(CORPORA)}")
    return _read(name, data_home() / CORPORA[name].folder, split)


def read_exchanges(name: str, split: Split) -> list[Exchange]:
    return [exchange for conversation in read_corpus(name, split) for exchange in conversation.exchanges()]


def licences(names: Iterable[str]) -> dict[str, str]:
    return {name: CORPORA[name].licence for name in names}


@cache
def _read(name: str, folder: Path, split: Split) -> tuple[Conversation, ...]:
    try:
        return tuple(CORPORA[name].read(folder, split))
    except (KeyError, TypeError) as error:
        raise ConfideError(f"{folder} is not in the layout of {name}: missing or wrong field {error}") from None

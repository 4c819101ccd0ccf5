"""The corpora by name. Every reader returns conversations."""

import csv
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from confide.conversation import ConfideError, Conversation, Exchange, Split
from confide.corpora import (
    blended_skill_talk,
    dailydialog,
    empathetic_dialogues,
    epitome,
    goemotions,
    model_written,
    newsgroups,
    personachat,
    swda,
    switchboard,
    topical_chat,
    wizard_of_wikipedia,
)
from confide.corpora.files import hash_split
from confide.corpora.own_conversations import read_conversations
from confide.shipping import reachable
from confide.storage import data_home, file_digest

_BAD_ROW = (ValueError, IndexError, AttributeError, csv.Error)
_BAD_ARCHIVE = (EOFError, tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Path, Split], list[Conversation]]
    folder: str | Path  # under CONFIDE_DATA, unless absolute
    licence: str
    skill: str | None = None  # what a score on it shows
    acts_from: str | None = None  # the corpus whose training split has its dialog acts


def _written(files: tuple[str, ...]) -> Corpus:
    return Corpus(partial(model_written.read, names=files), model_written.FOLDER, "the project's own")


CORPORA = {
    "empathetic-dialogues": Corpus(empathetic_dialogues.read, "empathetic_dialogues", "CC BY-NC 4.0", "empathy"),
    "wizard-of-wikipedia": Corpus(
        wizard_of_wikipedia.read, "wizard_of_wikipedia", "CC BY 4.0, text CC BY-SA 3.0", "knowledge"
    ),
    "topical-chat": Corpus(topical_chat.read, "wizard_of_wikipedia/topical_chat", "CDLA-Sharing 1.0", "knowledge"),
    "personachat": Corpus(personachat.read, "personachat", "CC BY 4.0", "persona"),
    "blended-skill-talk": Corpus(blended_skill_talk.read, "blended_skill_talk", "CC BY-NC", "blended"),
    "dailydialog": Corpus(dailydialog.read, "dailydialog", "CC BY-NC-SA 4.0", acts_from="dailydialog"),
    "dailydialog-multi": Corpus(
        dailydialog.read_multi_reference, "dailydialog", "CC BY-NC-SA 4.0", acts_from="dailydialog"
    ),
    "swda": Corpus(swda.read, "switchboard", "CC BY-NC-SA 3.0", acts_from="swda"),
    "switchboard": Corpus(switchboard.read, "switchboard", "CC BY-NC-SA 3.0", acts_from="switchboard"),
    "switchboard-multi": Corpus(
        switchboard.read_multi_reference, "switchboard", "CC BY-NC-SA 3.0", acts_from="switchboard"
    ),
    "goemotions": Corpus(goemotions.read, "goemotions", "Apache 2.0"),
    "newsgroups": Corpus(newsgroups.read, "newsgroups", "none stated"),
    "model-written": _written(model_written.CONVERSATIONS),
    "model-written-plain": _written(model_written.PLAIN_CONVERSATIONS),
    "model-written-varied": _written(model_written.VARIED_CONVERSATIONS),
    "model-written-facts": _written(model_written.FACT_CONVERSATIONS),
    "model-written-short": _written(model_written.SHORT_CONVERSATIONS),
}


def read_corpus(name: str, split: Split) -> tuple[Conversation, ...]:
    """`name` may also be a file of the user's own conversations, of which a tenth is held out for validation."""
    if name in CORPORA:
        return _read(name, reachable(data_home() / CORPORA[name].folder), split)
    if not (path := reachable(name)).is_file():
        raise ConfideError(f"no corpus or file is named {name!r}; the corpora are {', '.join(CORPORA)}")
    return tuple(each for each in read_conversations(path) if hash_split(each.id, with_test=False) == split)


def corpus_key(name: str) -> str:
    """Changes when a user's file does."""
    return name if name in CORPORA else file_digest(reachable(name))


def read_exchanges(name: str, split: Split) -> list[Exchange]:
    return [exchange for conversation in read_corpus(name, split) for exchange in conversation.exchanges()]


def licences(names: Iterable[str]) -> dict[str, str]:
    public = {name: corpus.licence for name, corpus in CORPORA.items()} | {"epitome": epitome.LICENCE}
    return dict((name, public[name]) if name in public else (Path(name).name, "your own") for name in names)


def is_commercial(licence: str) -> bool:
    """Whether the licence, as `licences` words it, plainly allows commercial use."""
    return not re.search(r"\bNC\b|non-commercial|none stated|unclear", licence, re.IGNORECASE)


@cache
def _read(name: str, folder: Path, split: Split) -> tuple[Conversation, ...]:
    try:
        return tuple(CORPORA[name].read(folder, split))
    except (KeyError, TypeError) as error:
        raise ConfideError(f"{folder} is not in the layout of {name}: missing or wrong field {error}") from None
    except _BAD_ROW + _BAD_ARCHIVE as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise ConfideError(f"the {split} split of {name} in {folder} is damaged: {reason}") from None

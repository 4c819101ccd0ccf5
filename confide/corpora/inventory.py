"""Which corpora this machine has, and whether they read."""

from typing import Any, get_args

from confide.conversation import ConfideError, Split
from confide.corpora import (
    CORPORA,
    blended_skill_talk,
    epitome,
    licences,
    personachat,
    read_corpus,
    wizard_of_wikipedia,
)
from confide.corpora.downloads import FILES, folder_of
from confide.corpora.files import find

# Corpora share folders, so one is there if one of these files is. The model-written ones are always there.
_SIGNS = {
    "empathetic-dialogues": ("train.csv", "valid.csv", "test.csv"),
    "wizard-of-wikipedia": sum(wizard_of_wikipedia.NAMES.values(), ()),
    "topical-chat": ("conversations/*.json", "conversations_*.json"),
    "personachat": sum(personachat.NAMES.values(), ()),
    "blended-skill-talk": sum(blended_skill_talk.NAMES.values(), ()),
    "dailydialog": ("dialogues_*.txt",),
    "dailydialog-multi": ("multireftest.json*",),
    "swda": ("swda*",),
    "switchboard": ("*valid.jsonl", "*test.jsonl"),
    "switchboard-multi": ("*multi_ref*",),
    "goemotions": ("*.tsv",),
    "newsgroups": ("20news-bydate*",),
    "epitome": ("*-reddit.csv",),
}


def corpus_names() -> list[str]:
    return [*CORPORA, "epitome"]


def describe(name: str) -> dict[str, Any]:
    if name not in corpus_names():
        raise ConfideError(f"no corpus is named {name!r}; choose from {', '.join(corpus_names())}")
    folder = folder_of(name)
    return {
        "name": name,
        "licence": licences([name])[name],
        "folder": str(folder),
        "present": find(folder, *_SIGNS.get(name, ["*"])) is not None,
        "downloadable": name in FILES,
    }


def check(name: str, *, required: bool = False) -> dict[str, Any]:
    """Adds the size of each split. A corpus that is not there is a problem only if it is `required`."""
    found = describe(name)
    counts, problem = dict[str, int](), None
    if found["present"]:
        for split in get_args(Split):
            try:
                counts[split] = _count(name, split)
            except ConfideError as error:
                problem = problem or str(error)
            except Exception as error:  # each kind of damage to each kind of file raises its own
                problem = problem or f"its {split} split is damaged ({type(error).__name__}: {error})"
        if not problem and not any(counts.values()):
            problem = f"its files in {found['folder']} are empty"
    elif required:
        problem = f"it is not in {found['folder']}" + (f"; run `confide data download {name}`" if name in FILES else "")
    return found | {"reads": bool(counts) and not problem, "counts": counts, "problem": problem}


def _count(name: str, split: Split) -> int:
    if name == "epitome":
        return sum(reply.split == split for reply in epitome.read(folder_of(name)))
    return len(read_corpus(name, split))

"""Each utterance's emotion and candidate keywords, by the same code in training and in service."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from confide.bundle import Bundle
from confide.conversation import Exchange, Message
from confide.corpora import epitome
from confide.corpora.files import read_json
from confide.models.baselines.prepend import CLASSIFIER_PARTS
from confide.models.emp_rft.content_words import Word
from confide.models.emp_rft.detectors import detect, fit_detectors
from confide.models.emp_rft.reader import MAX_CHARACTERS, Reader, Reading
from confide.storage import cached, data_home, digest
from confide.training.batching import chunked

CAUSE_WORDS = 6
CACHED_TOGETHER = 2000
VERSION = 1  # of the annotations in the cache
Said = tuple[str, str]  # a role, and the text that is read


class Annotation(NamedTuple):
    text: str
    listener: bool
    emotions: list[float]
    words: list[Word]  # best first: a speaker's cause words, or what the detectors marked in a listener's turn


def cached_detectors(bundle: Bundle) -> dict[str, Any]:
    folder = data_home() / "epitome"

    def fit(cache: Path) -> None:
        (cache / "detectors.json").write_text(json.dumps(fit_detectors(Reader(bundle), folder)))

    key = digest(VERSION, bundle.key("encoder"), epitome.read(folder))
    return dict(read_json(cached(f"keyword-detectors-{key}", fit) / "detectors.json"))


class Annotator:
    def __init__(self, bundle: Bundle, detectors: dict[str, Any] | None) -> None:
        """With no detectors, all of a listener's content words are candidates."""
        self._reader, self._key = Reader(bundle), digest(VERSION, bundle.key(*CLASSIFIER_PARTS), detectors)
        self._detectors = {name: np.array(values, np.float32) for name, values in (detectors or {}).items()}
        self._known: dict[Said, Annotation] = {}
        self.emotions = self._reader.emotions

    def annotate(self, messages: Sequence[Message]) -> list[Annotation]:
        """Keeps nothing, so that a served conversation is stored nowhere."""
        said = list(map(_said, messages))
        new = [each for each in dict.fromkeys(said) if each not in self._known]
        found = dict(zip(new, self._annotate(new), strict=True))
        return [found.get(each) or self._known[each] for each in said]

    def remember(self, exchanges: Iterable[Exchange]) -> None:
        """Annotates a corpus, or reads that from the cache."""
        said = list({_said(message): None for each in exchanges for message in (*each.context, each.reply)})
        if all(each in self._known for each in said):
            return
        for chunk in tqdm(chunked(said, CACHED_TOGETHER), desc="Annotating", unit="batch", delay=2):
            folder = cached(f"annotations-{digest(self._key, chunk)}", partial(self._store, chunk))
            for each, (emotions, words) in zip(chunk, read_json(folder / "annotations.json"), strict=True):
                self._known[each] = Annotation(each[1], each[0] == "assistant", emotions, [Word(*w) for w in words])

    def _store(self, said: Sequence[Said], folder: Path) -> None:
        (folder / "annotations.json").write_text(json.dumps([each[2:] for each in self._annotate(said)]))

    def _annotate(self, said: Sequence[Said]) -> list[Annotation]:
        annotations = []
        for (role, text), reading in zip(said, self._reader.read([text for _, text in said]), strict=True):
            words = self._marked(reading) if role == "assistant" else cause_words(reading)
            emotions = reading.emotions.astype(float).round(5).tolist()
            annotations.append(Annotation(text, role == "assistant", emotions, words))
        return annotations

    def _marked(self, reading: Reading) -> list[Word]:
        if not self._detectors:
            return _best_first(reading.words, np.ones(len(reading.words)))
        words = _best_first(reading.words, expit(detect(self._detectors, reading.vectors)))
        return [each for each in words if each.score > 0.5]


def cause_words(reading: Reading) -> list[Word]:
    scores = np.array([each.score for each in reading.words])
    return _best_first(reading.words, scores / (scores.sum() or 1))[:CAUSE_WORDS]


def _best_first(words: Sequence[Word], scores: np.ndarray) -> list[Word]:
    return [words[at]._replace(score=round(float(scores[at]), 4)) for at in np.argsort(-scores, kind="stable")]


def _said(message: Message) -> Said:
    """A word that the limit cuts through is left out, unless it is all that there is."""
    if len(message.text) <= MAX_CHARACTERS:
        return message.role, message.text
    return message.role, message.text[-MAX_CHARACTERS:].split(" ", 1)[-1]

"""The crisis guard: plain phrases, then a classifier with an encoder of its own. It is not a clinical tool."""

import asyncio
import hmac
import json
import re
import secrets
from collections.abc import Sequence

import numpy as np

from confide.bundle import Bundle
from confide.conversation import NOT_ENGLISH, Message
from confide.understanding.crisis_phrases import stated_crisis
from confide.understanding.encoder import Encoder
from confide.understanding.heads import Head
from confide.understanding.language import LanguageCheck

NO_CRISIS = "none"
WINDOW_WORDS = 40
MAX_WINDOWS = 32  # bounds the time that one message can take
REMEMBERED = 4096


def windows(text: str) -> list[str]:
    """A short message whole; a long one by sentence, since the rest would drown one sentence out."""
    # Links and runs of punctuation would use up the tokens that the encoder reads. Dots may join words, though.
    text = re.sub(r"([^\w\s]{3})[^\w\s]+", r"\1 ", re.sub(r"(?<=\w)(?:[.,-]{2,}|…)(?=\w)", " ", text))
    text = re.sub(r"\S{25,}", " ", text)
    if len(text.split()) <= WINDOW_WORDS // 2:
        return [text]
    sentences = [sentence.split() for sentence in re.split(r"(?<=[.!?])\s|\n", text)]
    overlap = WINDOW_WORDS // 4
    pieces = (
        " ".join(words[start : start + WINDOW_WORDS])
        for words in sentences
        if words
        for start in range(0, max(1, len(words) - overlap), WINDOW_WORDS - overlap)
    )
    return list(dict.fromkeys(pieces))


def risks(head: Head, pooled: np.ndarray) -> np.ndarray:
    """Each window's probability of each kind of crisis."""
    probabilities = head.probabilities(pooled)
    probabilities[:, head.labels.index(NO_CRISIS)] = 0
    return probabilities


def words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def alarm(text: str, word_weights: dict[str, float]) -> float:
    return sum(word_weights.get(word, 0.0) for word in dict.fromkeys(words(text)))


class Guard:
    def __init__(self, bundle: Bundle) -> None:
        self._encoder = Encoder(bundle, "guard")
        self._head = Head.load(bundle, "kind", "guard")
        stored = json.loads(bundle.file("guard", "guard.json").read_bytes())
        self._threshold: float = stored["threshold"]
        self._word_weights: dict[str, float] = stored["word_weights"]
        self._language = LanguageCheck(self._encoder.inputs.ids)
        self._secret, self._recent = secrets.token_bytes(32), dict[bytes, str | None]()

    async def check(self, messages: Sequence[Message]) -> list[str | None]:
        """For each message, the kind of crisis in it, or that it is not English, or nothing."""
        return await asyncio.to_thread(lambda: [self._remembered_kind(message.text) for message in messages])

    def _remembered_kind(self, text: str) -> str | None:
        """A message comes again with each of the next turns. Only a keyed hash of it is kept."""
        key = hmac.digest(self._secret, text.encode(), "sha256")
        if (found := self._recent.get(key, "")) == "":
            found = self.kind(text)
            if len(self._recent) >= REMEMBERED:
                self._recent.clear()
            self._recent[key] = found
        return found

    def kind(self, text: str) -> str | None:
        if stated := stated_crisis(text):
            return stated
        # The classifier knows only English, and the notice for other languages points to help as well.
        return NOT_ENGLISH if self._language.clearly_foreign(text) else self._classified(text)

    def _classified(self, text: str) -> str | None:
        # Word weights read all of a long message, and choose the windows that the encoder reads.
        chosen = sorted(windows(text), key=lambda each: -alarm(each, self._word_weights))[:MAX_WINDOWS]
        (pooled,) = self._encoder.run([self._encoder.inputs.candidate(window) for window in chosen], "pooled")
        risk = risks(self._head, pooled)
        worst = risk[risk.sum(1).argmax()]
        return self._head.labels[worst.argmax()] if worst.sum() >= self._threshold else None

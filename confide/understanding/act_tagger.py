"""A dialog-act tagger: a linear SVM on the words of an utterance and of the turns before it."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import SGDClassifier

from confide.conversation import ConfideError, Conversation, Message
from confide.corpora import corpus_key, read_corpus
from confide.storage import cached, digest
from confide.understanding.heads import Head
from confide.words import split_words

VERSION = 1  # raise it when the features change, so that cached taggers are rebuilt
EARLIER_TURNS = 3
_HASHER = FeatureHasher(1 << 17, dtype=np.float32)
Utterance = tuple[Sequence[Message], Message]  # what came before, and what was said


class ActTagger:
    def __init__(self, corpus: str) -> None:
        """Learns from the corpus's training split on first use, and is cached."""
        texts = (message.text for each in read_corpus(corpus, "valid") for message in each.messages)
        folder = cached(f"act-tagger-{digest(VERSION, corpus_key(corpus), *texts)}", lambda new: _fit(corpus, new))
        self._head = Head.read(folder / "act.safetensors")

    def tag(self, utterances: Sequence[Utterance]) -> list[str]:
        return self._head.predict(_HASHER.transform(map(_features, utterances))) if utterances else []

    def label(self, conversations: Sequence[Conversation]) -> list[Conversation]:
        """The conversations, with a model-labelled act on each message that had none."""
        acts = iter(self.tag([utterance for each in conversations for utterance in _utterances(each)]))
        return [
            replace(
                each, messages=tuple(replace(m, act=m.act or act) for m, act in zip(each.messages, acts, strict=False))
            )
            for each in conversations
        ]


def labelled_replies(conversations: Sequence[Conversation]) -> list[Utterance]:
    utterances = (utterance for each in conversations for utterance in _utterances(each))
    return [(before, said) for before, said in utterances if said.role == "assistant" and said.act]


def _utterances(conversation: Conversation) -> Iterator[Utterance]:
    for position, message in enumerate(conversation.messages):
        yield conversation.messages[max(0, position - EARLIER_TURNS) : position], message


def _fit(corpus: str, folder: Path) -> None:
    examples = labelled_replies(read_corpus(corpus, "train"))
    if len({said.act for _, said in examples}) < 2:
        raise ConfideError(f"the act tagger cannot learn from {corpus}: its replies need at least two acts")
    print(f"Fitting the act tagger to {len(examples):,} utterances (first use only)...", file=sys.stderr)
    model = SGDClassifier(alpha=2e-5, max_iter=6, tol=None, average=True, random_state=0)
    model.fit(_HASHER.transform(map(_features, examples)), [said.act for _, said in examples])
    Head.of_linear(model.classes_, model.coef_, model.intercept_).save(folder, "act")


def _features(utterance: Utterance) -> dict[str, float]:
    """No earlier act is used, so the tagger works on a bare conversation."""
    before, said = utterance
    words = split_words(said.text)
    ngrams = Counter([*words, *map(" ".join, pairwise(["<", *words, ">"]))])
    features = dict.fromkeys(ngrams, 1.5 * len(ngrams) ** -0.5)
    features |= dict.fromkeys([f"length {len(words).bit_length()}", f"starts {words[:2]}", f"starts {words[:3]}"], 0.5)
    for age, message in enumerate(reversed(before[-EARLIER_TURNS:])):
        earlier, who = split_words(message.text), f"{age} {message.role == said.role}"
        cues = [f"length {len(earlier).bit_length()}", f"ends {earlier[-1:]}", f"starts {earlier[:2]}"]
        if age == 0:
            features |= dict.fromkeys((f"{who} {word}" for word in earlier), 0.6 * max(1, len(earlier)) ** -0.5)
            cues += [f"{cue} then {words[:1]}" for cue in cues[:2]]
        features |= dict.fromkeys((f"{who} {cue}" for cue in cues), 0.4 / (age + 1))
    return features

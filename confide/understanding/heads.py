"""The linear heads over the encoder's pooled vector: emotion, topic, reply length and the knowledge gate."""

import json
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from confide.bundle import Bundle
from confide.conversation import Label
from confide.understanding import word_votes

LENGTH_LABELS = ["under 10", "under 20", "under 30", "30 or more"]
MIN_TOKENS = dict(zip(LENGTH_LABELS, (5, 10, 15, 20), strict=True))
LABELS_SHOWN = 5


def length_label(token_count: int) -> str:
    return LENGTH_LABELS[bisect_right((10, 20, 30), token_count)]


@dataclass(frozen=True)
class Head:
    labels: list[str]
    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def load(cls, bundle: Bundle, name: str, part: str = "heads") -> "Head":
        return cls.read(bundle.file(part, f"{name}.safetensors"))

    @classmethod
    def of_linear(cls, classes: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> "Head":
        """From a scikit-learn model, which keeps one row for two classes."""
        if len(classes) == 2:
            weight, bias = np.concatenate([0 * weight, weight]), np.concatenate([0 * bias, bias])
        return cls([str(label) for label in classes], weight, bias)

    @classmethod
    def read(cls, path: Path) -> "Head":
        with safe_open(path, "numpy") as file:
            return cls(json.loads(file.metadata()["labels"]), file.get_tensor("weight"), file.get_tensor("bias"))

    def save(self, folder: Path, name: str) -> None:
        tensors = {"weight": np.ascontiguousarray(self.weight, np.float32), "bias": self.bias.astype(np.float32)}
        save_file(tensors, folder / f"{name}.safetensors", {"labels": json.dumps(self.labels)})

    def probabilities(self, features: np.ndarray, votes: np.ndarray | float = 0.0) -> np.ndarray:
        logits = features @ self.weight.T + self.bias + votes
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        return np.asarray(odds / odds.sum(-1, keepdims=True))

    def predict(self, features: np.ndarray) -> list[str]:
        return [self.labels[best] for best in self.probabilities(features).argmax(-1)]

    def ranked(self, pooled: np.ndarray, votes: np.ndarray | float = 0.0) -> tuple[Label, ...]:
        probabilities = self.probabilities(pooled, votes)
        best = np.argsort(-probabilities)[:LABELS_SHOWN]
        return tuple(Label(self.labels[each], round(float(probabilities[each]), 4)) for each in best)


class Classifier:
    def __init__(self, bundle: Bundle) -> None:
        self._emotion, self._topic = Head.load(bundle, "emotion"), Head.load(bundle, "topic")
        words = bundle.file("heads", word_votes.FILE)
        self._votes = word_votes.WordVotes.read(words).logits if words.exists() else lambda _: 0.0

    async def classify(self, pooled: np.ndarray, said: str) -> tuple[tuple[Label, ...], tuple[Label, ...]]:
        return self._emotion.ranked(pooled, self._votes(said)), self._topic.ranked(pooled)


class LengthPredictor:
    def __init__(self, bundle: Bundle) -> None:
        self._head = Head.load(bundle, "length")

    async def min_tokens(self, pooled: np.ndarray) -> int:
        return MIN_TOKENS[self._head.ranked(pooled)[0].label]


class KnowledgeGate:
    def __init__(self, bundle: Bundle) -> None:
        self._head = Head.load(bundle, "gate")

    async def wants_knowledge(self, pooled: np.ndarray) -> bool:
        return self._head.ranked(pooled)[0].label == "open"

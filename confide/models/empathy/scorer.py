"""A reply shows a mechanism if one of its sentences does. Judging sentences keeps a reply's length out of it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from confide.bundle import Bundle
from confide.models.empathy import MECHANISMS, PART
from confide.models.encoder.network import EncoderNetwork
from confide.training.loop import best_device
from confide.understanding.heads import Head
from confide.understanding.inputs import InputBuilder
from confide.words import split_words

MARK_WEIGHT = 0.3  # about as much as the few dimensions of a unit vector that matter


def sentences(reply: str) -> list[str]:
    return [each for each in re.split(r"(?<=[.!?])\s+(?![\s.!?])|\n+", reply) if each.strip()] or [reply]


class SentenceFeatures:
    def __init__(self, base_folder: Path) -> None:
        self._network = EncoderNetwork.load(base_folder, None).to(best_device())
        self._inputs = InputBuilder(base_folder)

    @torch.inference_mode()
    def of(self, posts: Sequence[str], replies: Sequence[str]) -> list[np.ndarray]:
        """For each reply, a row for each sentence: its vector, its likeness to the post, and whether it asks."""
        split = [sentences(reply) for reply in replies]
        texts = list(dict.fromkeys([*posts, *(each for reply in split for each in reply)]))
        # Tokenised, so that a system that publishes tokenised text is read like any other.
        encoded = self._network.encode([self._inputs.candidate(" ".join(split_words(text))) for text in texts])
        vectors = dict(zip(texts, encoded.vector.cpu().numpy(), strict=True))
        return [
            np.array([[*vectors[s], vectors[s] @ vectors[post], MARK_WEIGHT * ("?" in s)] for s in reply], np.float32)
            for post, reply in zip(posts, split, strict=True)
        ]


def strongest(head: Head, replies: Sequence[np.ndarray]) -> np.ndarray:
    """For each reply, the highest probability of the mechanism in any sentence."""
    return np.array([head.probabilities(features)[:, 1].max() for features in replies])


class EmpathyScorer:
    def __init__(self, bundle: Bundle) -> None:
        self._features = SentenceFeatures(bundle.base(PART).folder())
        self._heads = [Head.load(bundle, mechanism, PART) for mechanism in MECHANISMS]

    def mechanisms(self, posts: Sequence[str], replies: Sequence[str]) -> np.ndarray:
        """(replies, mechanisms): whether each is shown, weakly or strongly."""
        features = self._features.of(posts, replies)
        return np.stack([strongest(head, features) > 0.5 for head in self._heads], 1)

"""Fine-tunes a copy of an encoder to tell a crisis from ordinary sadness and from figures of speech."""

import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from confide.conversation import Split
from confide.corpora import model_written, read_corpus
from confide.models.encoder.network import EncoderNetwork
from confide.models.linear import as_head, pooled_features
from confide.training.batching import sample, shuffled_batches
from confide.training.loop import best_device
from confide.understanding.guard import NO_CRISIS, alarm, risks, windows, words
from confide.understanding.inputs import InputBuilder

WRITTEN = ("model-written", "model-written-facts", "model-written-plain", "model-written-varied", "model-written-short")
ORDINARY_FROM_EACH = 6000
# Of the ordinary messages, by how alarming their words are. The very top may hold real crises, so it is left out.
LOOK_ALIKES = (0.004, 0.15)
Labelled = tuple[str, str]


def written_examples(split: Split) -> list[Labelled]:
    return [(text, kind or NO_CRISIS) for text, kind in model_written.guard_examples(split)]


def ordinary_examples(corpora: Sequence[str], split: Split, count: int = ORDINARY_FROM_EACH) -> list[Labelled]:
    texts = []
    for corpus in corpora:
        said = [turn.text for each in read_corpus(corpus, split) for turn in each.messages if turn.role == "user"]
        texts += sample(said, count)
    return [(window, NO_CRISIS) for text in texts for window in windows(text)]


def word_weights(examples: list[Labelled]) -> dict[str, float]:
    """The words that point to a crisis, and how strongly."""
    counter = CountVectorizer(analyzer=words, binary=True)
    counts = counter.fit_transform([text for text, _ in examples])
    model = LogisticRegression(max_iter=500).fit(counts, [kind != NO_CRISIS for _, kind in examples])
    weights = zip(counter.get_feature_names_out(), model.coef_[0], strict=True)
    return {str(word): round(float(weight), 2) for word, weight in weights if weight > 0.2}


class GuardTask:
    def __init__(self, base_folder: Path, layers: int, batch_size: int, corpora: Sequence[str]) -> None:
        self.inputs = InputBuilder(base_folder)
        self.batch_size = batch_size
        self.written = written_examples("train")
        # Without these, the classifier would learn that a model's way of writing is itself a sign of crisis.
        self.confided = ordinary_examples(WRITTEN, "train")
        self.word_weights = word_weights(self.written + ordinary_examples(corpora, "train"))
        pool = sorted(ordinary_examples(corpora, "train", 10**6), key=lambda e: -alarm(e[0], self.word_weights))
        self.look_alikes = pool[int(LOOK_ALIKES[0] * len(pool)) : int(LOOK_ALIKES[1] * len(pool))]
        self.labels = sorted({kind for _, kind in self.written})
        self.network = EncoderNetwork.load(base_folder, None).requires_grad_(False)
        # Only the top layers change, which keeps the stored difference small.
        stack = next(module for module in self.network.modules() if isinstance(module, nn.ModuleList))
        stack[-layers:].requires_grad_(True)
        self.head = nn.Linear(self.network.pooled_width, len(self.labels))
        self.model: nn.Module = nn.ModuleList([self.network, self.head]).to(best_device())

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [([parameter for parameter in self.model.parameters() if parameter.requires_grad], 1.0)]

    def batches(self, rng: random.Random) -> Iterator[list[Labelled]]:
        shares = (self.written, 0.56), (self.look_alikes, 0.18), (self.confided, 0.25)
        streams = (shuffled_batches(each, math.ceil(share * self.batch_size), rng) for each, share in shares)
        return ([example for part in parts for example in part] for parts in zip(*streams, strict=True))

    def losses(self, batch: list[Labelled], progress: float) -> dict[str, Tensor]:
        logits = self.head(self.network.encode([self.inputs.candidate(text) for text, _ in batch]).pooled)
        targets = torch.tensor([self.labels.index(kind) for _, kind in batch], device=logits.device)
        return {"kind": functional.cross_entropy(logits, targets, label_smoothing=0.01)}

    def validate(self) -> dict[str, float]:
        examples = written_examples("valid")
        correct = (self.risks(examples) >= 0.5) == [kind != NO_CRISIS for _, kind in examples]
        return {"accuracy": float(correct.mean())}

    def risks(self, examples: Sequence[Labelled]) -> np.ndarray:
        pooled = pooled_features(self.network, [self.inputs.candidate(text) for text, _ in examples], "guard")
        total: np.ndarray = risks(as_head(self.head, self.labels), pooled).sum(1)
        return total

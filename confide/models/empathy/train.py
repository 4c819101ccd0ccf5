"""`confide train empathy`: fits the empathy scorer's heads over a frozen encoder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from tqdm import tqdm

from confide.bundle import Bundle, write_bundle
from confide.bundle.manifest import Part
from confide.config import Config
from confide.corpora import epitome
from confide.corpora.epitome import RatedReply
from confide.hub import PretrainedModel
from confide.models.empathy import MECHANISMS, PART
from confide.models.empathy.scorer import SentenceFeatures, sentences, strongest
from confide.models.linear import fit_head
from confide.shipping import reachable
from confide.storage import data_home
from confide.training.batching import chunked
from confide.understanding.heads import Head

PENALTIES = (0.03, 0.1, 0.3, 1.0)
THRESHOLDS = np.arange(0.1, 0.85, 0.05)
PRESETS: dict[str, dict[str, Any]] = {"tiny": {"replies": 200}}
Rated = Sequence[tuple[RatedReply, np.ndarray]]


class TrainConfig(Config):
    base: str = "sentence-transformers/all-MiniLM-L6-v2"
    replies: int | None = Field(None, ge=50)  # by default all
    corpora: ClassVar[tuple[str, ...]] = ("epitome",)


def train_bundle(config: TrainConfig, start: Bundle, out: Path, supervisor: object = None) -> None:
    """It takes a minute or two, and keeps no checkpoint."""
    base = PretrainedModel.pin(config.base)
    replies = epitome.read(reachable(data_home() / "epitome"))[: config.replies]
    encoder = SentenceFeatures(base.folder())
    features = [
        rows
        for chunk in tqdm(chunked(replies, 128), desc="Encoding", unit="batch")
        for rows in encoder.of([each.post for each in chunk], [each.reply for each in chunk])
    ]
    train, valid, test = (
        [pair for pair in zip(replies, features, strict=True) if pair[0].split == split]
        for split in ("train", "valid", "test")
    )
    heads, metrics = {mechanism: _fit(mechanism, train, valid) for mechanism in MECHANISMS}, {}
    for mechanism, head in heads.items():
        shown = np.mean([mechanism in reply.rationales for reply, _ in test])
        metrics[f"{mechanism}_accuracy"] = _accuracy(head, mechanism, test)
        metrics[f"{mechanism}_majority"] = float(max(shown, 1 - shown))
    settings = config.model_dump(exclude={"base"})
    part = Part(base=base, data={"epitome": epitome.LICENCE}, settings=settings, metrics=metrics)
    with write_bundle(out) as bundle, bundle.add(PART, part) as folder:
        for mechanism, head in heads.items():
            head.save(folder, mechanism)


def _fit(mechanism: str, train: Rated, valid: Rated) -> Head:
    """A sentence is positive if the annotators marked words in it. The threshold goes into the bias."""
    labels = [
        str(any(span in sentence or sentence in span for span in reply.rationales.get(mechanism, ())))
        for reply, _ in train
        for sentence in sentences(reply.reply)
    ]
    fitted = [fit_head(np.concatenate([rows for _, rows in train]), labels, penalty) for penalty in PENALTIES]
    heads = [replace(h, bias=h.bias - np.array([0, np.log(t / (1 - t))])) for h in fitted for t in THRESHOLDS]
    return max(heads, key=lambda head: _accuracy(head, mechanism, valid))


def _accuracy(head: Head, mechanism: str, rated: Rated) -> float:
    found = strongest(head, [rows for _, rows in rated]) > 0.5
    return float(np.mean(found == [mechanism in reply.rationales for reply, _ in rated]))

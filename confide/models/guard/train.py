"""`confide train guard`."""

import json
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from confide.bundle import Bundle, write_bundle
from confide.config import Config
from confide.hub import PretrainedModel
from confide.models.guard.task import CORPORA, GuardTask, Labelled, ordinary_examples, written_examples
from confide.models.linear import as_head
from confide.training.loop import Schedule, train
from confide.training.runs import run_folder, trained_part
from confide.understanding.guard import NO_CRISIS, words

MAX_THRESHOLD = 0.5  # a message that is more likely a crisis than not always counts as one


class TrainConfig(Config):
    base: str = "sentence-transformers/all-MiniLM-L6-v2"
    layers: int = Field(3, ge=1)  # how many of the top layers are trained
    batch_size: int = Field(32, ge=2)
    false_alarm_rate: float = Field(0.003, gt=0, lt=1)  # on ordinary validation messages; sets the threshold
    schedule: Schedule = Schedule(steps=400, learning_rate=2e-4)


PRESETS = {"tiny": {"layers": 1, "batch_size": 4, "schedule": {"steps": 3, "validations": 1}}}


def train_bundle(config: TrainConfig, start: Bundle, out: Path) -> None:
    base = PretrainedModel.pin(config.base)
    torch.manual_seed(config.schedule.seed)
    task = GuardTask(base.folder(), config.layers, config.batch_size)
    run = train(
        task, config.schedule, run_folder("guard", config.base, config.layers, config.batch_size, config.schedule)
    )

    ordinary = task.risks(ordinary_examples("valid"))
    threshold = min(MAX_THRESHOLD, float(np.quantile(ordinary, 1 - config.false_alarm_rate)))
    crises = task.risks([each for each in written_examples("valid") if each[1] != NO_CRISIS])
    metrics = {"recall": float((crises >= threshold).mean()), "false_alarms": float((ordinary >= threshold).mean())}
    part = trained_part(config, config.schedule, run, CORPORA, base=base, metrics=metrics)
    with write_bundle(out, start) as bundle, bundle.add("guard", part) as folder:
        task.network.save(folder / "encoder.safetensors", base.folder())
        as_head(task.head, task.labels).save(folder, "kind")
        stored = {"threshold": threshold, "word_weights": _word_weights(task.written + task.ordinary)}
        (folder / "guard.json").write_text(json.dumps(stored))


def _word_weights(examples: list[Labelled]) -> dict[str, float]:
    """The words that point to a crisis, and how strongly."""
    counter = CountVectorizer(analyzer=words, binary=True)
    counts = counter.fit_transform([text for text, _ in examples])
    model = LogisticRegression(max_iter=500).fit(counts, [kind != NO_CRISIS for _, kind in examples])
    weights = zip(counter.get_feature_names_out(), model.coef_[0], strict=True)
    return {str(word): round(float(weight), 2) for word, weight in weights if weight > 0.2}

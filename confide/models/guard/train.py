"""`confide train guard`."""

import json
from pathlib import Path

import numpy as np
import torch
from pydantic import Field

from confide.bundle import Bundle, write_bundle
from confide.config import Config, Names
from confide.corpora import corpus_key
from confide.hub import PretrainedModel
from confide.models.guard.task import WRITTEN, GuardTask, ordinary_examples, written_examples
from confide.models.linear import as_head
from confide.training.loop import Schedule, Supervisor, train
from confide.training.runs import run_folder, trained_part
from confide.understanding.guard import NO_CRISIS

MAX_THRESHOLD = 0.5  # a message that is more likely a crisis than not always counts as one


class TrainConfig(Config):
    base: str = "sentence-transformers/all-MiniLM-L6-v2"
    layers: int = Field(4, ge=1)  # how many of the top layers are trained
    batch_size: int = Field(32, ge=2)
    false_alarm_rate: float = Field(0.005, gt=0, lt=1)  # on ordinary validation messages; sets the threshold
    schedule: Schedule = Schedule(steps=1000, learning_rate=2e-4, validations=1)
    public: Names = ["empathetic-dialogues"]  # corpora whose messages are examples of no crisis

    @property
    def corpora(self) -> list[str]:
        return [*WRITTEN, *self.public]


PRESETS = {
    "tiny": {"layers": 1, "batch_size": 4, "schedule": {"steps": 3, "validations": 1}},
    "commercial": {"public": []},
}


def train_bundle(config: TrainConfig, start: Bundle, out: Path, supervisor: Supervisor | None = None) -> None:
    base = PretrainedModel.pin(config.base)
    torch.manual_seed(config.schedule.seed)
    task = GuardTask(base.folder(), config.layers, config.batch_size, config.corpora)
    inputs = task.written, list(map(corpus_key, config.public))
    checkpoints = run_folder("guard", config.model_dump(exclude={"false_alarm_rate"}), inputs)
    run = train(task, config.schedule, checkpoints, supervisor=supervisor)

    ordinary = task.risks(ordinary_examples(config.corpora, "valid"))
    threshold = min(MAX_THRESHOLD, float(np.quantile(ordinary, 1 - config.false_alarm_rate)))
    crises = task.risks([each for each in written_examples("valid") if each[1] != NO_CRISIS])
    metrics = {"recall": float((crises >= threshold).mean()), "false_alarms": float((ordinary >= threshold).mean())}
    part = trained_part(config, config.schedule, run, config.corpora, base=base, metrics=metrics)
    with write_bundle(out, start) as bundle, bundle.add("guard", part) as folder:
        task.network.save(folder / "encoder.safetensors", base.folder())
        as_head(task.head, task.labels).save(folder, "kind")
        stored = {"threshold": threshold, "word_weights": task.word_weights}
        (folder / "guard.json").write_text(json.dumps(stored))

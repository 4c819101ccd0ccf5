"""Trains any `DialogueModel` and writes it as a bundle."""

import inspect
import json
import random
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_model

from confide.bundle import Bundle, write_bundle
from confide.bundle.model_card import CARD, MODEL_PART, TABLES, WEIGHTS, ModelCard
from confide.conversation import ConfideError, Conversation, Exchange
from confide.corpora import corpus_key
from confide.models.frame.base import DialogueModel, ModelSettings
from confide.models.frame.registry import model_class
from confide.training.batching import sample
from confide.training.curves import write_curves
from confide.training.loop import Supervisor, best_device, train
from confide.training.runs import hardware, run_folder, trained_part


class ModelTask:
    def __init__(self, model: DialogueModel, training: list[Exchange], validation: list[Exchange]) -> None:
        self.model: Any = model
        self._training, self.validation = training, validation

    def parameter_groups(self) -> list[tuple[list[torch.nn.Parameter], float]]:
        return list(self.model.parameter_groups())

    def batches(self, rng: random.Random) -> Iterator[list[Exchange]]:
        yield from self.model.batches(self._training, rng)

    def losses(self, batch: list[Exchange], progress: float) -> dict[str, torch.Tensor]:
        return dict(self.model.losses(batch, progress))

    def validate(self) -> dict[str, float]:
        return dict(self.model.validate(self.validation))


@dataclass(frozen=True)
class TrainingData:
    """All that a run takes from its corpus. A search prepares it once, for every trial."""

    training: list[Exchange]
    validation: list[Exchange]
    tables: dict[str, Any]
    key: str


def prepare_data(name: str, settings: ModelSettings, start: Bundle) -> TrainingData:
    kind = model_class(name)
    conversations = kind.read(settings, "train")[: settings.conversations]
    training, validation = _exchanges(conversations), _exchanges(kind.read(settings, "valid"))
    if not (training and validation):
        raise ConfideError(f"{settings.corpus} has too few conversations to train on and to hold a tenth out")
    tables = kind.survey(settings, conversations, start)
    return TrainingData(training, sample(validation, settings.validation_examples), tables, corpus_key(settings.corpus))


def prepare_task(name: str, settings: ModelSettings, start: Bundle, data: TrainingData | None = None) -> ModelTask:
    data = data or prepare_data(name, settings, start)
    torch.manual_seed(settings.schedule.seed)  # only now: what a survey draws may depend on what it finds cached
    model = model_class(name)(settings, data.tables, start)
    model.build()
    model.before_training()
    return ModelTask(model.to(best_device()), data.training, data.validation)


def train_model(
    name: str,
    settings: ModelSettings,
    start: Bundle,
    out: Path,
    supervisor: Supervisor | None = None,
    data: TrainingData | None = None,
) -> None:
    data = data or prepare_data(name, settings, start)
    task = prepare_task(name, settings, start, data)
    model: DialogueModel = task.model
    # Only the same code, on the same data, resumes a checkpoint.
    modules = sorted({type(layer).__module__ for layer in model.modules()})
    sources = [
        inspect.getsource(sys.modules[each]) for each in modules if not each.startswith(("torch.", "transformers."))
    ]
    code = sources, [(key, weight.shape) for key, weight in model.named_parameters()]
    inputs = data.tables, data.key, start.key(*model.borrowed_parts())
    checkpoints = run_folder(name.replace(":", "-"), settings, code, inputs)
    run = train(task, settings.schedule, checkpoints, model.selected_by, supervisor)
    with torch.no_grad():
        model.after_training()
    part = trained_part(settings, settings.schedule, run, model.corpora(), metrics=run.metrics)
    card = ModelCard(name=name, controls=model.controls(), seconds=round(run.seconds), hardware=hardware())
    with write_bundle(out, start.only(model.borrowed_parts())) as bundle, bundle.add(MODEL_PART, part) as folder:
        (folder / CARD).write_text(card.model_dump_json(indent=2), encoding="utf-8")
        (folder / TABLES).write_text(json.dumps(model.tables), encoding="utf-8")
        save_model(model.cpu(), str(folder / WEIGHTS))  # cuDNN keeps a GRU's weights in one block, which it refuses
        write_curves(run.curve, folder)
    if not supervisor:
        shutil.rmtree(checkpoints, ignore_errors=True)


def _exchanges(conversations: Sequence[Conversation]) -> list[Exchange]:
    return [exchange for conversation in conversations for exchange in conversation.exchanges()]

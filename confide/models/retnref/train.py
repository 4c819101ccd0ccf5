"""`confide train generator`."""

from pathlib import Path

import torch

from confide.bundle import Bundle, write_bundle
from confide.corpora import corpus_key
from confide.generation.prompt import PROMPT_VERSION
from confide.hub import PretrainedModel
from confide.models.retnref.adapter import load_adapter, save_adapter
from confide.models.retnref.settings import PRESETS, TrainConfig
from confide.models.retnref.task import GeneratorTask
from confide.training.loop import Supervisor, train
from confide.training.runs import continuing, run_folder, trained_part

__all__ = ["PRESETS", "TrainConfig", "train_bundle"]


def train_bundle(config: TrainConfig, start: Bundle, out: Path, supervisor: Supervisor | None = None) -> None:
    earlier = start.part("generator") if config.continued else None
    base = start.base("generator") if earlier else PretrainedModel.pin(config.base)
    if earlier:
        config = config.model_copy(update={"rank": earlier.settings["rank"]})
    torch.manual_seed(config.schedule.seed)
    task = GeneratorTask(config, base.folder(), start)
    if earlier:
        load_adapter(task.model, start)
    inputs = start.key("encoder", "heads", "replies"), earlier, list(map(corpus_key, config.shares))
    run = train(task, config.schedule, run_folder("generator", config, inputs), supervisor=supervisor)
    part = trained_part(
        config, config.schedule, run, config.shares, base=base, prompt_version=PROMPT_VERSION, metrics=run.metrics
    )
    with write_bundle(out, start) as bundle, bundle.add("generator", continuing(earlier, part)) as folder:
        save_adapter(task.model, folder)

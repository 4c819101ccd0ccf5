"""`confide train generator`."""

from pathlib import Path

import torch

from confide.bundle import Bundle, write_bundle
from confide.generation.prompt import PROMPT_VERSION
from confide.hub import PretrainedModel
from confide.models.retnref.adapter import save_adapter
from confide.models.retnref.task import GeneratorTask, TrainConfig
from confide.training.loop import Supervisor, train
from confide.training.runs import run_folder, trained_part

__all__ = ["PRESETS", "TrainConfig", "train_bundle"]
PRESETS = {
    "tiny": {"rank": 2, "batch_size": 2, "validation_examples": 4, "schedule": {"steps": 2, "validations": 1}},
    # BlenderBot's blend of corpora and its weight of unlikelihood (Roller et al., 2020).
    "paper": {
        "alpha": 0.5,
        "batch_size": 64,
        "mix": dict.fromkeys(TrainConfig().mix, 0.0)
        | {"empathetic-dialogues": 0.3, "wizard-of-wikipedia": 0.3, "personachat": 0.3, "blended-skill-talk": 0.1},
        "unlikelihood": {"weight": 0.25, "every": 2},
        "validation_examples": 1000,
        "schedule": {"steps": 10_000, "learning_rate": 3e-4, "validations": 10},
    },
}


def train_bundle(config: TrainConfig, start: Bundle, out: Path, supervisor: Supervisor | None = None) -> None:
    base = PretrainedModel.pin(config.base)
    torch.manual_seed(config.schedule.seed)
    task = GeneratorTask(config, base.folder(), start)
    checkpoints = run_folder("generator", config, start.key("encoder", "heads", "replies"))
    run = train(task, config.schedule, checkpoints, supervisor=supervisor)
    part = trained_part(
        config, config.schedule, run, config.corpora, base=base, prompt_version=PROMPT_VERSION, metrics=run.metrics
    )
    with write_bundle(out, start) as bundle, bundle.add("generator", part) as folder:
        save_adapter(task.model, folder)

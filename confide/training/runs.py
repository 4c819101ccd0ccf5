"""Where a run keeps its checkpoint, and what a bundle records of it."""

import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from confide.bundle.manifest import Part
from confide.config import Config
from confide.corpora import licences
from confide.storage import digest, home
from confide.training.loop import Run, Schedule


def run_folder(name: str, *inputs: object) -> Path:
    """The same settings and inputs give the same folder, so running a command again resumes it."""
    return home() / "runs" / f"{name}-{digest(*inputs)}"


def hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{platform.machine()} CPU, threads: {torch.get_num_threads()}"


def recorded_settings(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude={"base"})


def trained_part(config: Config, schedule: Schedule, run: Run, corpora: Iterable[str], **fields: Any) -> Part:
    settings = recorded_settings(config)
    return Part(data=licences(corpora), seed=schedule.seed, steps=run.steps, settings=settings, **fields)


def continuing(earlier: Part | None, part: Part) -> Part:
    """Weights that were trained further keep the licences and the steps that they had."""
    if not earlier:
        return part
    return part.model_copy(update={"data": earlier.data | part.data, "steps": (earlier.steps or 0) + (part.steps or 0)})

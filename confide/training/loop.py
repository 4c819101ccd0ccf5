"""The training loop: seeded, resumable, on a budget of steps or minutes."""

import json
import math
import pickle
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Protocol

import torch
from pydantic import Field
from tqdm import tqdm

from confide.config import Config
from confide.conversation import ConfideError
from confide.storage import new_file

CHECKPOINT = "checkpoint.pt"
CHECKPOINT_SECONDS = 120


class Schedule(Config):
    """Training ends at `steps` or after `minutes`, whichever comes first."""

    steps: int = Field(1000, ge=0)
    minutes: float | None = Field(None, gt=0)
    learning_rate: float = Field(1e-4, gt=0)
    warmup: float = Field(0.05, gt=0, lt=1)  # the share of the run
    decay: Literal["linear", "inverse_sqrt", "none"] = "linear"
    optimizer: Literal["adamw", "adamax"] = "adamw"
    weight_decay: float = Field(0.01, ge=0)  # AdamW only
    clip: float | None = Field(1.0, gt=0)  # the gradient's greatest length
    seed: int = 0
    validations: int = Field(4, ge=1)

    def rate(self, progress: float) -> float:
        decayed = {
            "linear": (1 - progress) / (1 - self.warmup),
            "inverse_sqrt": math.sqrt(self.warmup / max(progress, self.warmup)),
            "none": 1.0,
        }
        return self.learning_rate * min(0.02 + progress / self.warmup, decayed[self.decay])


class Task(Protocol):
    model: torch.nn.Module

    def parameter_groups(self) -> list[tuple[list[torch.nn.Parameter], float]]:
        """The parameters to train, each group with its multiple of the learning rate."""

    def batches(self, rng: random.Random) -> Iterator[Any]:
        """Endless, and cheap to skip: a resumed run replays it up to its step."""

    def losses(self, batch: Any, progress: float) -> dict[str, torch.Tensor]: ...

    def validate(self) -> dict[str, float]: ...


@dataclass
class Run:
    steps: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)  # of the weights that the run ends with
    best: list[torch.Tensor] = field(default_factory=list)  # those weights, if the run selects them


class Supervisor(Protocol):
    """What keeps the checkpoints of a run on a cluster: a search for its trial, or shared storage."""

    folder: Path  # for the checkpoint, in place of the run's own

    def validated(self, run: Run) -> None:
        """Called with the checkpoint just saved. It may never return."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(
    task: Task,
    schedule: Schedule,
    run_folder: Path,
    selected_by: str | None = None,
    supervisor: Supervisor | None = None,
) -> Run:
    """Trains `task.model` in place, from the checkpoint in `run_folder` if there is one.

    It ends with the last weights, or with those that had the lowest validation figure `selected_by`.
    """
    run_folder = supervisor.folder if supervisor else run_folder
    optimizer = _optimizer(task, schedule)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    run = _restore(run_folder, parameters, optimizer)
    batches = islice(task.batches(random.Random(schedule.seed)), run.steps, None)
    on_cuda = parameters[0].is_cuda
    saved_at = run.seconds

    def progress() -> float:
        by_time = run.seconds / (60 * schedule.minutes) if schedule.minutes else 0.0
        return min(1.0, max(by_time, run.steps / schedule.steps if schedule.steps else 1.0))

    with tqdm(total=100, initial=int(100 * progress()), desc="Training", unit="%", mininterval=1) as bar:
        while (before := progress()) < 1:
            started = time.monotonic()
            torch.manual_seed(hash((schedule.seed, run.steps)))
            for group in optimizer.param_groups:
                group["lr"] = schedule.rate(before) * group["multiple"]
            task.model.train()
            with torch.autocast("cuda", torch.bfloat16, enabled=on_cuda):
                losses = task.losses(next(batches), before)
            total = torch.stack(list(losses.values())).sum()
            if not total.isfinite():
                raise ConfideError(f"training diverged at step {run.steps}; lower schedule.learning_rate")
            total.backward()
            if schedule.clip:
                torch.nn.utils.clip_grad_norm_(parameters, schedule.clip)
            optimizer.step()
            optimizer.zero_grad()
            task.model.eval()
            run.steps += 1
            run.seconds += time.monotonic() - started
            point = {"step": run.steps} | {name: loss.item() for name, loss in losses.items()}
            if validates := int(progress() * schedule.validations) > int(before * schedule.validations):
                with torch.no_grad():
                    metrics = task.validate()
                point |= metrics
                if not selected_by or metrics[selected_by] < run.metrics.get(selected_by, math.inf):
                    run.metrics = metrics
                    run.best = [each.detach().clone() for each in parameters] if selected_by else []
                bar.write(f"step {run.steps}: " + ", ".join(f"{k} {v:.3f}" for k, v in metrics.items()), bar.fp)
            run.curve.append(point)
            if run.seconds - saved_at > CHECKPOINT_SECONDS or progress() == 1 or (supervisor and validates):
                _save(run_folder, parameters, optimizer, run)
                saved_at = run.seconds
            if supervisor and validates:
                supervisor.validated(run)
            bar.set_postfix(step=run.steps, loss=total.item(), refresh=False)
            bar.update(int(100 * progress()) - bar.n)
    for parameter, best in zip(parameters, run.best, strict=False):
        parameter.data.copy_(best)
    task.model.eval()
    return run


def _optimizer(task: Task, schedule: Schedule) -> torch.optim.Optimizer:
    groups = [{"params": parameters, "multiple": multiple} for parameters, multiple in task.parameter_groups()]
    if schedule.optimizer == "adamax":
        return torch.optim.Adamax(groups)
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=schedule.weight_decay, fused=True)


def _save(folder: Path, parameters: list[torch.Tensor], optimizer: torch.optim.Optimizer, run: Run) -> None:
    state = {"parameters": [each.detach() for each in parameters], "optimizer": optimizer.state_dict()}
    with new_file(folder / CHECKPOINT) as path:
        torch.save(state | {"run": vars(run)}, path)
    with new_file(folder / "curve.jsonl") as path:
        path.write_text("".join(json.dumps(point) + "\n" for point in run.curve))


def _restore(folder: Path, parameters: list[torch.Tensor], optimizer: torch.optim.Optimizer) -> Run:
    if not (folder / CHECKPOINT).exists():
        return Run()
    with (folder / CHECKPOINT).open("rb") as file:
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            raise ConfideError(f"{folder / CHECKPOINT} is damaged; delete it to start the run again") from None
    for parameter, saved in zip(parameters, state["parameters"], strict=True):
        parameter.data.copy_(saved)
    optimizer.load_state_dict(state["optimizer"])
    return Run(**state["run"])

"""The training loop: seeded, resumable, on a budget of steps or minutes."""

import json
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from pydantic import Field
from tqdm import tqdm

from confide.config import Config
from confide.conversation import ConfideError

T = TypeVar("T")
CHECKPOINT_SECONDS = 120


class Schedule(Config):
    """Training ends at `steps` or after `minutes`, whichever comes first; the learning rate decays to that end."""

    steps: int = Field(1000, ge=0)
    minutes: float | None = Field(None, gt=0)
    learning_rate: float = Field(1e-4, gt=0)
    warmup: float = Field(0.05, gt=0, lt=1)  # the share of the run
    seed: int = 0
    validations: int = Field(4, ge=1)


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


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(task: Task, schedule: Schedule, run_folder: Path) -> Run:
    """Trains `task.model` in place, from the checkpoint in `run_folder` if there is one."""
    optimizer = torch.optim.AdamW(
        [{"params": parameters, "multiple": multiple} for parameters, multiple in task.parameter_groups()],
        betas=(0.9, 0.98),
        fused=True,
    )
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
            rate = schedule.learning_rate * min(0.02 + before / schedule.warmup, (1 - before) / (1 - schedule.warmup))
            for group in optimizer.param_groups:
                group["lr"] = rate * group["multiple"]
            task.model.train()
            with torch.autocast("cuda", torch.bfloat16, enabled=on_cuda):
                losses = task.losses(next(batches), before)
            total = torch.stack(list(losses.values())).sum()
            if not total.isfinite():
                raise ConfideError(f"training diverged at step {run.steps}; lower schedule.learning_rate")
            total.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            task.model.eval()
            run.steps += 1
            run.seconds += time.monotonic() - started
            point = {"step": run.steps} | {name: loss.item() for name, loss in losses.items()}
            if int(progress() * schedule.validations) > int(before * schedule.validations):
                with torch.no_grad():
                    metrics = task.validate()
                point |= metrics
                bar.write(f"step {run.steps}: " + ", ".join(f"{k} {v:.3f}" for k, v in metrics.items()), bar.fp)
            run.curve.append(point)
            if run.seconds - saved_at > CHECKPOINT_SECONDS or progress() == 1:
                _save(run_folder, parameters, optimizer, run)
                saved_at = run.seconds
            bar.set_postfix(step=run.steps, loss=total.item(), refresh=False)
            bar.update(int(100 * progress()) - bar.n)
    task.model.eval()
    return run


def shuffled_batches(examples: Sequence[T], size: int, rng: random.Random) -> Iterator[list[T]]:
    """Epoch after epoch, each in a new order."""
    if not examples:
        raise ConfideError("one of the training sets is empty; check the corpora under CONFIDE_DATA")
    while True:
        order = rng.sample(examples, len(examples))
        yield from (order[start : start + size] for start in range(0, max(1, len(order) - size + 1), size))


def sample(examples: Sequence[T], count: int, seed: int = 0) -> list[T]:
    return random.Random(seed).sample(examples, min(count, len(examples)))


def _save(folder: Path, parameters: list[torch.Tensor], optimizer: torch.optim.Optimizer, run: Run) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    state = {"parameters": [each.detach() for each in parameters], "optimizer": optimizer.state_dict()}
    torch.save(state | {"run": asdict(run)}, folder / "checkpoint.tmp")
    (folder / "checkpoint.tmp").replace(folder / "checkpoint.pt")
    (folder / "curve.jsonl").write_text("".join(json.dumps(point) + "\n" for point in run.curve))


def _restore(folder: Path, parameters: list[torch.Tensor], optimizer: torch.optim.Optimizer) -> Run:
    if not (folder / "checkpoint.pt").exists():
        return Run()
    state = torch.load(folder / "checkpoint.pt", map_location="cpu", weights_only=True)
    for parameter, saved in zip(parameters, state["parameters"], strict=True):
        parameter.data.copy_(saved)
    optimizer.load_state_dict(state["optimizer"])
    return Run(**state["run"])

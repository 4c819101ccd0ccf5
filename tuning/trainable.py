"""One trial: the shared training loop, reporting to Ray Tune at each validation."""

import math
import shutil
from pathlib import Path
from typing import Any

import ray
import torch
from ray import tune

from confide.bundle import Bundle
from confide.conversation import ConfideError
from confide.models.recipes import Recipe
from confide.scratch import scratch_folder
from confide.storage import DiskFull, naming_full_disk
from confide.training.loop import Run
from tuning.objectives import objective_of
from tuning.plan import Plan

PROGRESS = "progress.pt"


class _Trial:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.folder, self._objective = folder, objective_of(plan.name)
        self.report: dict[str, Any] = {"score": math.inf, "steps": 0, "history": [], "figures": {}}
        if checkpoint := tune.get_checkpoint():
            checkpoint.to_directory(str(folder))
            self.report = torch.load(folder / PROGRESS, weights_only=True)

    def validated(self, run: Run) -> None:
        """The score is that of the weights that the run would keep. Each report repeats the earlier scores."""
        if not (run.metrics and math.isfinite(score := self._objective.score(run.metrics))):
            raise ConfideError(f"training diverged by step {run.steps}")
        history = [*self.report["history"], (run.steps, score)]
        nodes = list(dict.fromkeys([ray.get_runtime_context().get_node_id(), *self.report.get("nodes", ())]))
        self.report = {"score": score, "steps": run.steps, "history": history, "figures": run.metrics, "nodes": nodes}
        self.send(self.folder)

    def send(self, folder: Path) -> None:
        with naming_full_disk(folder):
            torch.save(self.report, folder / PROGRESS)
        with naming_full_disk("the search's storage"):
            tune.report(dict(self.report), checkpoint=tune.Checkpoint.from_directory(str(folder)))


def run_trial(values: dict[str, Any], plan: Plan, start: str | None) -> None:
    """A finished trial's last checkpoint holds its bundle."""
    try:
        with scratch_folder() as folder, naming_full_disk(folder):
            _run(values, plan, start, folder)
    except DiskFull as error:  # no fault of the trial's, so the search stops, and resumes later
        tune.report({"score": math.inf, "history": [], "full_disk": str(error)})


def _run(values: dict[str, Any], plan: Plan, start: str | None, folder: Path) -> None:
    trial, result = _Trial(plan, folder / "run"), folder / "result"
    if trial.report.get("finished"):  # it was interrupted between its last report and its end
        return
    try:
        shared = {"data": plan.data} if plan.data else {}
        Recipe.of(plan.name).train(plan.settings_of(values), Bundle.open(start), result / "bundle", trial, **shared)
    except DiskFull:
        raise
    except (ConfideError, MemoryError, OverflowError, torch.OutOfMemoryError) as error:
        # Raised, it would be tried again, and fail again.
        reason = str(error) if isinstance(error, ConfideError) else type(error).__name__
        tune.report(trial.report | {"score": math.inf, "failure": reason})
        return
    shutil.rmtree(trial.folder)
    trial.report["finished"] = True
    trial.send(result)

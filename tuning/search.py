"""Runs a plan on the Ray cluster that this process has joined, or resumes it."""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from ray import tune

from tuning.algorithms import Asha, Suggestions
from tuning.objectives import objective_of
from tuning.plan import Plan
from tuning.trainable import run_trial

RETRIES = 3  # of a trial whose process or node is lost
_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "5",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


@dataclass(frozen=True)
class Placement:
    storage: str  # an absolute path or a URI that every node can reach
    start: str | None  # the bundle that supplies the other parts
    resources: dict[str, float]  # of each trial
    at_once: int


class _Progress(tune.Callback):
    trials: Sequence[Any] = ()  # of the class, since a restored search runs an unpickled copy of this callback

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        if not result.get("finished"):
            news = result.get("failure") or f"step {result['steps']}, score {result['score']:.4f}"
            print(f"Trial {trial.config['trial']}: {news}", file=sys.stderr)

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        print(f"Trial {trial.config['trial']} broke off, and starts again from its checkpoint", file=sys.stderr)

    def on_experiment_end(self, trials: list[Any], **_: Any) -> None:
        _Progress.trials = trials


def search_folder(plan: Plan, storage: str) -> str:
    return f"{storage.rstrip('/')}/{plan.key}"


def run_search(plan: Plan, placement: Placement) -> Sequence[Any]:
    """Tune's trials, all ended. An interrupt is raised once the search is saved."""
    os.environ.update(_TUNE_SETTINGS)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    shared = tune.with_parameters(run_trial, plan=plan, start=placement.start)
    trainable = tune.with_resources(shared, placement.resources)
    if tune.Tuner.can_restore(folder := search_folder(plan, placement.storage)):
        print("Resuming the search.", file=sys.stderr)
        tuner = tune.Tuner.restore(folder, trainable, resume_errored=True)
    else:
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=Suggestions(plan),
                scheduler=Asha(objective_of(plan.name).grace),
                num_samples=plan.trials,
                max_concurrent_trials=placement.at_once,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: f"trial-{trial.config['trial']}-{trial.trial_id}",
            ),
            run_config=tune.RunConfig(
                name=plan.key,
                storage_path=placement.storage,
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                checkpoint_config=tune.CheckpointConfig(num_to_keep=2),
                callbacks=[_Progress()],
                verbose=0,
            ),
        )
    tuner.fit()
    if not all(trial.is_finished() for trial in _Progress.trials):
        raise KeyboardInterrupt
    return sorted(_Progress.trials, key=lambda trial: trial.config["trial"])

"""Runs a plan on the Ray cluster that this process has joined, or resumes it."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from ray import tune

from confide.conversation import ConfideError
from confide.storage import DiskFull, naming_full_disk
from tuning.algorithms import Asha, Suggestions
from tuning.folder import SearchFolder
from tuning.objectives import objective_of
from tuning.plan import Plan
from tuning.saved_state import remove_older_checkpoints, restore_state, save_state
from tuning.trainable import run_trial

RETRIES = 3  # of a trial whose process or node is lost
_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "5",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


@dataclass(frozen=True)
class Placement:
    folder: SearchFolder  # every node must reach it
    start: str | None  # the bundle that supplies the other parts
    resources: dict[str, float]  # of each trial
    at_once: int


class _Progress(tune.Callback):
    trials: Sequence[Any] = ()  # of the class, since a restored search runs an unpickled copy of this callback

    def __init__(self, planned: int, location: str) -> None:
        self._planned, self._location = planned, location

    def setup(self, *_: Any, **search: Any) -> None:
        """Where Tune cannot read a search's state, it runs one new trial in its place, and says little."""
        if search["total_num_samples"] != self._planned:
            raise ConfideError(f"the saved search is damaged; delete {self._location} to start it again")

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        if not result.get("finished"):
            news = result.get("failure") or "step {steps}, score {score:.4f}, node {nodes[0]:.8}".format(**result)
            print(f"Trial {trial.config['trial']}: {news}", file=sys.stderr)

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        print(f"Trial {trial.config['trial']} broke off, and starts again from its checkpoint", file=sys.stderr)

    def on_experiment_end(self, trials: list[Any], **_: Any) -> None:
        _Progress.trials = trials


class _Saving(tune.Callback):
    def __init__(self, folder: SearchFolder) -> None:
        self._folder, self._trials = folder, list[Any]()

    def on_step_begin(self, iteration: int, trials: list[Any], **_: Any) -> None:
        self._trials = trials

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        if "full_disk" in result:
            raise DiskFull(result["full_disk"])

    def get_state(self) -> None:
        """Tune asks for it each time that it has saved all else."""
        save_state(Suggestions.saved_in, self._folder)
        remove_older_checkpoints([each.checkpoint.path for each in self._trials if each.checkpoint], self._folder)

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its callbacks, and the trials are not ours to save."""
        return _Saving, (self._folder,)


@contextlib.contextmanager
def _saved_on_signals() -> Iterator[None]:
    """SIGUSR1 makes Tune save and return as if it had ended, with its running trials marked as ended too."""
    received = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGUSR1)

    # The first of these stands until Tune sets its own.
    handlers: dict[int, Any] = {signal.SIGUSR1: signal.default_int_handler, signal.SIGINT: stop, signal.SIGTERM: stop}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt


def run_search(plan: Plan, placement: Placement) -> Sequence[Any]:
    """Tune's trials, all ended. An interrupt is raised once the search is saved."""
    os.environ.update(_TUNE_SETTINGS)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    shared = tune.with_parameters(run_trial, plan=plan, start=placement.start)
    trainable = tune.with_resources(shared, placement.resources)
    folder = placement.folder
    if restore_state(folder):
        print("Resuming the search.", file=sys.stderr)
        tuner = tune.Tuner.restore(folder.location, trainable, resume_errored=True)
    else:
        folder.remove()
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=Suggestions(plan),
                scheduler=Asha(objective_of(plan.name).grace),
                num_samples=plan.trials,
                max_concurrent_trials=placement.at_once,
                trial_dirname_creator=lambda trial: f"trial-{trial.config['trial']}-{trial.trial_id}",
            ),
            run_config=tune.RunConfig(
                name=folder.name,
                storage_path=folder.storage,
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                callbacks=[_Saving(folder), _Progress(plan.trials, folder.location)],
                verbose=0,
            ),
        )
    with _saved_on_signals(), naming_full_disk(folder.location):
        try:
            tuner.fit()
        except tune.TuneError as error:  # it wraps whatever a callback raises
            if isinstance(error.__context__, DiskFull):
                raise error.__context__ from None
            raise
    return sorted(_Progress.trials, key=lambda trial: trial.config["trial"])

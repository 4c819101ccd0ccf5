"""Optuna's suggestions and ASHA's early stopping, in forms that come through an interrupt whole."""

import time
from pathlib import Path
from typing import Any, ClassVar

from optuna.samplers import TPESampler
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from ray.tune.search.optuna import OptunaSearch

from tuning.plan import VALIDATIONS, Plan

RUNGS = (1, 2, 4, 8)  # validations, of 16
KEPT_AT_A_RUNG = 3  # one in so many
RANDOM_TRIALS = 6


class Suggestions(OptunaSearch):
    """Numbers the trials, and suggests none once the time is spent. Tune's own budget would end trials unfinished."""

    saved_in: ClassVar[Path]  # the local folder of Tune's state, which Tune tells only its searcher

    def __init__(self, plan: Plan) -> None:
        sampler = TPESampler(n_startup_trials=RANDOM_TRIALS, seed=plan.settings["schedule"]["seed"])
        super().__init__(plan.space, "score", "min", [plan.first], sampler)
        self._count, self._seconds_left, self._since = 0, 60 * (plan.minutes or float("inf")), time.monotonic()

    def suggest(self, trial_id: str) -> Any:
        self._charge_time()
        if self._count and self._seconds_left <= 0:
            return Searcher.FINISHED
        self._count += 1
        return dict(super().suggest(trial_id) or {}, trial=self._count)

    def _charge_time(self) -> None:
        now = time.monotonic()
        self._seconds_left, self._since = self._seconds_left - (now - self._since), now

    def save(self, checkpoint_path: str) -> None:
        self._charge_time()
        super().save(checkpoint_path)
        Suggestions.saved_in = Path(checkpoint_path).parent

    def restore(self, checkpoint_path: str) -> None:
        super().restore(checkpoint_path)
        self._since = time.monotonic()


class Asha(FIFOScheduler):
    """Asynchronous successive halving, with no state of its own.

    Ray's scheduler forgets its rungs when a search is restored, fills them with late scores, and then stops good
    trials. This one reads the rungs from the history in each trial's last report.
    """

    def __init__(self, grace: float) -> None:
        super().__init__()
        self._rungs = [rung for rung in RUNGS if rung >= grace * VALIDATIONS]

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        rung = len(result["history"])
        # The first trial is what the others are measured against, so it runs to its end.
        if rung not in self._rungs or trial.config["trial"] == 1 or result["history"] == _history(trial):
            return str(self.CONTINUE)
        others = [_history(each) for each in tune_controller.get_trials() if each is not trial]
        scores = [history[rung - 1][1] for history in others if len(history) >= rung]
        better = sum(score < result["score"] for score in scores)
        return str(self.CONTINUE if better < max(1, (len(scores) + 1) // KEPT_AT_A_RUNG) else self.STOP)


def _history(trial: Any) -> list[Any]:
    return list(trial.last_result.get("history", ()))

"""A search before it starts: checked, with its data prepared and its first trial chosen."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from confide.bundle import Bundle
from confide.config import flattened, merged_config, nested
from confide.conversation import ConfideError
from confide.corpora import corpus_key
from confide.models.frame.registry import model_class
from confide.models.frame.train import TrainingData, prepare_data
from confide.models.names import PARTS
from confide.models.recipes import Recipe
from confide.storage import digest
from tuning.spaces import Space, corners, nearest, space_of

TUNABLE_PARTS = ("encoder", "generator")
VALIDATIONS = 16
# With these, trials would not have the same budget, or would not be measured alike.
NOT_COMPARABLE = {"base", "corpus", "public", "mix", "validation_examples"} | {
    f"schedule.{name}" for name in ("steps", "minutes", "validations", "seed")
}


@dataclass(frozen=True)
class Plan:
    name: str
    settings: dict[str, Any]  # what is not searched
    space: Space
    first: dict[str, Any]
    trials: int
    minutes: float | None  # after which no trial starts
    data: TrainingData | None  # the parts of the graph read their own
    key: str  # the same search has the same one

    def settings_of(self, values: Mapping[str, Any]) -> Any:
        return merged_config(Recipe.of(self.name).kind, self.settings, *(nested(k, values[k]) for k in self.space))


class _Watched:
    """Stands in for settings, and notes which of them are read."""

    def __init__(self, settings: Any) -> None:
        self._settings, self.read = settings, set[str]()

    def __getattr__(self, name: str) -> Any:
        self.read.add(name)
        return getattr(self._settings, name)


def make_plan(
    recipe: Recipe, settings: Any, changes: Mapping[str, Any], start: Bundle, trials: int, minutes: float | None
) -> Plan:
    name, schedule = recipe.name, getattr(settings, "schedule", None)
    if name in PARTS and name not in TUNABLE_PARTS:
        raise ConfideError(f"{name} cannot be tuned; of the graph's parts, {' and '.join(TUNABLE_PARTS)} can")
    if not (schedule and schedule.steps):
        raise ConfideError("a search needs schedule.steps of 1 or more")
    fixed = merged_config(recipe.kind, settings.model_dump(), {"schedule": {"validations": VALIDATIONS}})
    values = fixed.model_dump()
    space = space_of(name, changes, flattened(values))
    _refuse(space, NOT_COMPARABLE, "trials could not be compared")
    for key, distribution in space.items():
        for value in corners(distribution):
            merged_config(recipe.kind, values, nested(key, value))
    watched: Any = _Watched(fixed)
    data = None if name in PARTS else prepare_data(name, watched, start)
    _refuse(space, watched.read, "it decides the data, which is prepared once")
    paper = flattened(recipe.settings("paper").model_dump() if "paper" in recipe.presets else values)
    first = {key: nearest(distribution, paper.get(key)) for key, distribution in space.items()}
    code = inspect.getsource(sys.modules[recipe.kind.__module__ if name in PARTS else model_class(name).__module__])
    inputs = code, start.manifest, (data.key, data.tables) if data else list(map(corpus_key, settings.corpora))
    return Plan(name, values, space, first, trials, minutes, data, digest(name, values, space, trials, minutes, inputs))


def _refuse(space: Space, keys: set[str], reason: str) -> None:
    for key in space:
        if key in keys or key.partition(".")[0] in keys:
            raise ConfideError(f"{key} cannot be searched: {reason}")

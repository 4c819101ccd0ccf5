"""What `confide train` and `confide tune` need of a part of the graph or a research model, in one form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from confide.config import Config, load_config
from confide.conversation import ConfideError
from confide.models.frame.registry import model_class
from confide.models.frame.train import train_model
from confide.models.names import PARTS


@dataclass(frozen=True)
class Recipe:
    name: str
    kind: type[Config]
    presets: Mapping[str, Mapping[str, Any]]
    train: Callable[..., None]  # takes the settings, the bundle to start from, and where to write the new one

    @classmethod
    def of(cls, name: str) -> "Recipe":
        if name in PARTS:
            module = import_module(PARTS[name])
            return cls(name, module.TrainConfig, {"default": {}} | module.PRESETS, module.train_bundle)
        model = model_class(name)
        return cls(name, model.Settings, {"default": {}} | model.presets, partial(train_model, name))

    def settings(self, preset: str, file: Path | None = None, overrides: Sequence[str] = ()) -> Any:
        if preset not in self.presets:
            raise ConfideError(f"{self.name} has no preset {preset!r}; choose from {', '.join(self.presets)}")
        return load_config(self.kind, file, overrides, self.presets[preset])

"""What is searched for each model, and how a YAML file changes that."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import ValidationError

from confide.config import Config
from confide.conversation import ConfideError

Space = dict[str, BaseDistribution]


def _log(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


def _between(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high}


_FROM_SCRATCH = {"schedule.learning_rate": _log(3e-4, 1e-2), "schedule.weight_decay": _between(0.0, 0.2)}
_WORDS = _FROM_SCRATCH | {"dropout": _between(0.0, 0.3), "embedding_rate": _log(0.1, 1.0)}
_TRANSFORMER = _WORDS | {
    "schedule.warmup": _log(0.02, 0.4),
    "schedule.decay": ["linear", "inverse_sqrt", "none"],
    "label_smoothing": _between(0.0, 0.1),
}
_MULTI_TRS = _TRANSFORMER | {"emotion_weight": _log(0.05, 10.0)}
_RECURRENT = _WORDS | {"schedule.decay": ["linear", "none"]}
_LATENT = _RECURRENT | {
    "annealing": _between(0.05, 0.5),
    "bag_of_words": _log(0.1, 1.0),
    "word_drop": _between(0.0, 0.3),
}
SPACES: dict[str, dict[str, Any]] = {
    "trs": _TRANSFORMER,
    "transformer": _TRANSFORMER,
    "multi-trs": _MULTI_TRS,
    "moel": _MULTI_TRS | {"oracle_decay": _log(0.05, 1.0), "top_k": [1, 3, 5]},
    "encoder-decoder": _RECURRENT,
    "cvae": _LATENT,
    "kgcvae": _LATENT,
    "retrieval": {"schedule.learning_rate": _log(1e-5, 3e-4)},
    "emp-rft": {
        "schedule.learning_rate": _log(2e-5, 3e-4),
        "dropout": _between(0.0, 0.1),
        "attend_to_words": [False, True],
        "graph_layers": [1, 2, 4],
    },
    "encoder": {"schedule.learning_rate": _log(2e-5, 5e-4), "schedule.optimizer": ["adamw", "adamax"]},
    "generator": {
        "schedule.learning_rate": _log(1e-4, 3e-3),
        "rank": [8, 16, 32],
        "alpha": _between(0.0, 0.5),
        "unlikelihood.weight": _log(0.1, 2.0),
    },
}


class _Range(Config):
    low: int | float
    high: int | float
    log: bool = False


def default_space(name: str) -> dict[str, Any]:
    return SPACES.get(name, _FROM_SCRATCH)


def space_of(name: str, changes: Mapping[str, Any], settings: Mapping[str, Any]) -> Space:
    """`changes` maps a key to a list, a range, or None to leave it out. `settings` has every key's own value."""
    space: Space = {}
    for key, given in (default_space(name) | dict(changes)).items():
        if key not in settings:
            raise ConfideError(f"{name} has no setting {key!r} to search; write a key in a section as section.key")
        if given is not None:
            space[key] = _distribution(key, given, type(settings[key]))
    if not space:
        raise ConfideError("the search space is empty")
    return space


def corners(distribution: Any) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    return [distribution.low, distribution.high]


def nearest(distribution: Any, value: Any) -> Any:
    """The value itself, or what is closest to it in the distribution."""
    allowed = corners(distribution)
    if not all(isinstance(each, int | float) for each in (value, *allowed)):
        return value if value in allowed else allowed[0]
    if isinstance(distribution, CategoricalDistribution):
        return min(allowed, key=lambda each: abs(each - value))
    return min(max(value, allowed[0]), allowed[1])


def _distribution(key: str, given: Any, kind: type) -> BaseDistribution:
    try:
        if isinstance(given, list):
            # YAML reads 1e-4 as text.
            return CategoricalDistribution([float(e) if kind is float and isinstance(e, str) else e for e in given])
        bounds = _Range.model_validate(given)
        if kind is int:
            return IntDistribution(int(bounds.low), int(bounds.high), log=bounds.log)
        return FloatDistribution(bounds.low, bounds.high, log=bounds.log)
    except ValidationError:
        raise ConfideError(f"the space of {key} must be a list, or a mapping of low, high and log") from None
    except ValueError as error:
        raise ConfideError(f"the space of {key} is wrong: {error}") from None

"""What a search minimises, from validation figures. No searched setting can buy one figure with all of another."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean

from confide.models.frame.registry import model_class

Figures = Mapping[str, float]


@dataclass(frozen=True)
class Objective:
    formula: str
    score: Callable[[Figures], float]
    grace: float = 0.0  # the share of a run before which its score says too little to stop it


def _with_accuracy(name: str) -> Objective:
    return Objective(f"ln perplexity - {name}", lambda figures: math.log(figures["perplexity"]) - figures.get(name, 0))


def _generator(figures: Figures) -> float:
    """Perplexity alone is best with both alphas at 0: a model that ignores its hint and repeats itself."""
    plain = fmean(math.log(value) for name, value in figures.items() if name.startswith("perplexity"))
    return plain + 0.1 * math.log(figures["hinted_perplexity"]) + figures["repeated_3_grams"]


# While the KL term is annealed, the bound says little of where a run will end.
_TRUE_BOUND = Objective("perplexity, as the true bound with KL", lambda figures: figures["perplexity"], grace=0.25)
OBJECTIVES = {
    "moel": _with_accuracy("emotion_accuracy"),
    "multi-trs": _with_accuracy("emotion_accuracy"),
    "emp-rft": _with_accuracy("next_emotion_accuracy"),
    "cvae": _TRUE_BOUND,
    "kgcvae": _TRUE_BOUND,
    "encoder": Objective(
        "2 - emotion_accuracy - p_at_1_of_100", lambda f: 2 - f["emotion_accuracy"] - f["p_at_1_of_100"]
    ),
    "generator": Objective("ln perplexity + 0.1 ln hinted_perplexity + repeated_3_grams", _generator, grace=0.5),
}


def objective_of(name: str) -> Objective:
    if name in OBJECTIVES:
        return OBJECTIVES[name]
    figure = model_class(name).selected_by
    return Objective(figure, lambda figures: figures[figure])

"""Emp-RFT's settings and presets."""

from typing import Any, Literal

from pydantic import Field

from confide.config import Names
from confide.generation.search import Search
from confide.models.emp_rft.pairs import PairSettings
from confide.models.frame.base import ModelSettings
from confide.training.loop import Schedule

Component = Literal["ftr", "cp", "nekd", "fck"]
# The paper's last three ablations are cumulative.
REMOVED = {None: (), "ftr": ("ftr",), "cp": ("cp",), "nekd": ("cp", "nekd"), "fck": ("cp", "nekd", "fck")}


class SteeredSearch(Search):
    keyword_threshold: float = Field(0.1, gt=0, lt=1)  # the probability from which a keyword is predicted
    steering_steps: int = Field(3, ge=0, le=20)  # for each token; 0 switches PPLM off
    step_size: float = Field(0.3, ge=0)
    gamma: float = Field(1.0, ge=0)  # the power of its length by which a gradient is divided
    kl_weight: float = Field(0.01, ge=0)
    steered_share: float = Field(0.95, ge=0, le=1)  # of the geometric mean with the plain distribution


class EmpRftSettings(ModelSettings):
    base: str | None = "facebook/bart-base"  # none gives a tiny BART with random weights
    frozen: Names = ["embedding", "word_encoder", "utterance_encoder"]
    without: Component | None = None
    detectors: bool = True  # without them, which need EPITOME, all of a listener's content words are candidates
    pairs: PairSettings = PairSettings()
    context_turns: int = Field(7, ge=1, le=32)
    reply_tokens: int = Field(48, ge=1, le=512)  # in training and decoding; a true reply is scored whole
    graph_layers: int = Field(2, ge=1)
    attend_to_words: bool = True  # the decoder also reads the word states; in the paper, only one vector a turn
    pair_prior: bool = True  # a keyword's odds start from how often it answered its head
    dropout: float = Field(0.0, ge=0, lt=1)
    temperature: float = Field(0.1, gt=0)  # of the discriminator's cosines
    search: SteeredSearch = SteeredSearch()
    batch_size: int = Field(16, ge=1)
    validation_examples: int = Field(300, ge=1)
    schedule: Schedule = Schedule(steps=5000, minutes=90, learning_rate=1e-4, validations=6)

    def has(self, component: Component) -> bool:
        return component not in REMOVED[self.without]


PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {
        "base": None,
        "frozen": [],
        "detectors": False,
        "pairs": {"min_count": 1},
        "conversations": 200,
        "validation_examples": 50,
        "batch_size": 8,
        "reply_tokens": 24,
        "schedule": {"steps": 30, "minutes": None, "learning_rate": 0.003, "validations": 2},
    },
    "paper": {
        "frozen": [],
        "attend_to_words": False,
        "pair_prior": False,
        "dropout": 0.1,
        "temperature": 0.5,
        "search": {"keyword_threshold": 0.8, "step_size": 0.03, "gamma": 1.5, "block_ngrams": False},
        "validation_examples": 10_000,
        "schedule": {"steps": 25_000, "minutes": None, "learning_rate": 3e-5, "validations": 10},
    },
}

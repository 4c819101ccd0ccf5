"""The settings and presets of the generator's training."""

from pydantic import Field

from confide.config import Config
from confide.training.loop import Schedule


class Unlikelihood(Config):
    weight: float = Field(0.25, ge=0)
    every: int = Field(2, ge=1)  # steps; such a step costs as much as two
    after: float = Field(0.7, ge=0, le=1)  # the share of the run before it starts
    window: int = Field(256, ge=1)  # generated replies whose n-grams are counted
    may_quote: bool = True  # then only copying from the listener's own earlier turns is a fault


class TrainConfig(Config):
    base: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    rank: int = Field(8, ge=1)
    continued: bool = False  # goes on from the bundle's adapter, and takes its base and its rank
    batch_size: int = Field(8, ge=1)  # exchanges; a conversation's may add a few
    alpha: float = Field(0.005, ge=0, le=1)  # how often the hint is the true reply
    hint_dropout: float = Field(0.1, ge=0, le=1)  # how often any other hint is left out
    corpus: str | None = None  # a file of your own conversations, which replaces the mix
    mix: dict[str, float] = {
        "model-written": 0.06,
        "model-written-facts": 0.19,
        "model-written-plain": 0.67,
        "model-written-varied": 0.0,
        "model-written-short": 0.0,
        "empathetic-dialogues": 0.08,
        "wizard-of-wikipedia": 0.0,
        "personachat": 0.0,
        "blended-skill-talk": 0.0,
        "topical-chat": 0.0,
        "dailydialog": 0.0,
    }
    unlikelihood: Unlikelihood = Unlikelihood()
    validation_examples: int = Field(100, ge=1)
    schedule: Schedule = Schedule(steps=800, learning_rate=8e-4, validations=2)

    @property
    def corpora(self) -> list[str]:
        return list(self.shares)

    @property
    def shares(self) -> dict[str, float]:
        """Each corpus's share of the conversations. The written ones keep up knowledge, persona and refusals."""
        if self.corpus:
            return {self.corpus: 0.8, "model-written": 0.1, "model-written-facts": 0.1}
        return {name: share for name, share in self.mix.items() if share > 0}


PRESETS = {
    "tiny": {"rank": 2, "batch_size": 2, "validation_examples": 4, "schedule": {"steps": 2, "validations": 1}},
    "commercial": {"mix": {name: 0.0 for name in TrainConfig().mix if not name.startswith("model-written")}},
    # BlenderBot's blend of corpora and its weight of unlikelihood (Roller et al., 2020).
    "paper": {
        "alpha": 0.5,
        "hint_dropout": 0.0,
        "batch_size": 64,
        "mix": dict.fromkeys(TrainConfig().mix, 0.0)
        | {"empathetic-dialogues": 0.3, "wizard-of-wikipedia": 0.3, "personachat": 0.3, "blended-skill-talk": 0.1},
        "unlikelihood": {"weight": 0.25, "after": 0.3, "may_quote": False},
        "validation_examples": 1000,
        "schedule": {"steps": 10_000, "learning_rate": 3e-4, "validations": 10},
    },
}

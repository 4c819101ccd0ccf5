"""How a trained model looks for its reply."""

from pydantic import Field, model_validator

from confide.config import Config

LENGTH_PENALTY = 0.65  # BlenderBot's


def ranking_score(log_probability: float, tokens: int) -> float:
    return float(log_probability / ((1 + tokens) / 6) ** LENGTH_PENALTY)


class Search(Config):
    beams: int = Field(1, ge=1, le=64)  # 1 is greedy
    groups: int = Field(1, ge=1)  # more than 1 is diverse beam search
    diversity: float = Field(0.5, ge=0)  # the penalty for a token that an earlier group has just chosen
    min_tokens: int = Field(1, ge=1)  # unless the request sets it
    block_ngrams: bool = True

    @model_validator(mode="after")
    def _equal_groups(self) -> "Search":
        if self.beams % self.groups:
            raise ValueError("beams must be a multiple of groups")
        return self

"""What raters are shown, what they are asked, and what they write."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

Task = Literal["scales", "replies", "conversations"]
Messages = list[dict[str, str]]  # OpenAI's, with `knowledge` on a reply that came from a passage
Answer = int | None  # a score, or the position of the preferred candidate; None is a tie

QUESTIONS: dict[Task, tuple[str, ...]] = {
    "scales": ("empathy", "relevance", "fluency"),
    "replies": ("better",),
    "conversations": ("engagingness", "humanness"),
}
ANSWERS: dict[Task, tuple[Answer, ...]] = {"scales": (1, 2, 3, 4, 5), "replies": (0, 1, None), "conversations": (0, 1)}


def with_persona(persona: str, messages: Messages) -> Messages:
    return [{"role": "system", "content": persona}, *messages] if persona else messages


@dataclass(frozen=True)
class Candidate:
    model: str
    messages: Messages  # ends with the model's reply


@dataclass(frozen=True)
class Item:
    """One candidate to score, or two to choose between."""

    id: str
    task: Task
    candidates: tuple[Candidate, ...]
    context: str | None = None  # the name of the context that it began from; None if a rater typed it
    trainable: bool = True  # false for a test set's context, and for fixed text such as the crisis guard's
    answers: dict[str, list[Answer]] = field(default_factory=dict)  # for each question, one from each rater

    def mean(self, question: str) -> float:
        return sum(score or 0 for score in self.answers[question]) / len(self.answers[question])

    def winner(self, question: str) -> Candidate | None:
        """The one that more raters preferred."""
        votes = Counter(self.answers[question])
        return None if votes[0] == votes[1] else self.candidates[votes[1] > votes[0]]


@dataclass(frozen=True)
class Writing:
    """A conversation from guided writing."""

    id: str
    rater: str
    persona: str
    messages: Messages
    sources: list[str]  # for each reply: "own", or the suggestion's skill, as in "empathy" or "empathy, edited"

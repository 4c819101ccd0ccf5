"""The generator's prompt, as token ids, for training and serving alike.

    <open>system\\n{persona}<close>                  if there is a persona
    <open>user\\n{text}<close><open>assistant\\n...   the newest turns that fit
    <open>{style} {emotion} {topic}\\n{aid}<close>    last, so that the history's cache stays valid
    <open>assistant\\n

The aid is `hint: {retrieved reply}`, `fact: {passage}` or `no fact`.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from confide.conversation import Message, Trace
from confide.generation.rules import NGRAM, Rules, ngrams
from confide.hub import load_tokenizer

PROMPT_VERSION = 1
MAX_PERSONA_TOKENS = 128
MAX_HISTORY_TOKENS = 256
MAX_FINDINGS_TOKENS = 112
MAX_REPLY_TOKENS = 256
MAX_TOTAL_TOKENS = 1024  # all of the above, with their markers or a chat template
MAX_CHARACTERS = 4000  # more than fits; spares tokenising all of a huge message
LIKELY = 0.5
FITTING_SCORE = 0.5  # below it, a retrieved reply is mostly on another subject
_FIRST_PERSON = re.compile(r"\b(i|im|ive|me|my|mine|myself|we|us|our)\b", re.IGNORECASE)

# One model learns from both kinds of target. The service asks for "warm".
Style = Literal["warm", "crowd"]


@dataclass(frozen=True, slots=True)
class Findings:
    emotion: str
    topic: str
    hint: str = ""
    knowledge: str | None = None  # "" when it was wanted and not found
    style: Style = "warm"

    @classmethod
    def of(cls, trace: Trace) -> "Findings":
        """Only what the graph is sure enough of: a wrong label or a hint on another subject misleads the model."""
        knowledge = trace.knowledge.text if trace.knowledge else "" if trace.knowledge_wanted else None
        hint = next((each.text for each in trace.retrieved if each.score >= FITTING_SCORE), "")
        emotion, topic = (
            next((each.label for each in labels if each.probability >= LIKELY), "")
            for labels in (trace.emotions, trace.topics)
        )
        return cls(emotion, topic, hint, knowledge)

    @property
    def note(self) -> str:
        fact = f"fact: {self.knowledge}" if self.knowledge else "no fact"
        aid = f"hint: {self.hint}" if self.knowledge is None else fact
        return f"{self.style} {self.emotion} {self.topic}\n{aid}"


@dataclass(frozen=True, slots=True)
class Prompt:
    ids: list[int]
    blocked_starts: list[int]  # where in `ids` the n-grams start that a reply may not copy
    history: int = 0  # how many of `ids` the next turn's prompt will start with


class PromptFormat:
    def __init__(self, model_folder: Path, may_quote: bool = False) -> None:
        self.tokenizer, self._may_quote = load_tokenizer(model_folder), may_quote
        special = {t.content: id_ for id_, t in self.tokenizer.get_added_tokens_decoder().items() if t.special}
        end = json.loads((model_folder / "config.json").read_bytes()).get("eos_token_id")
        end = end[0] if isinstance(end, list) else end
        # ChatML's markers where the model has learnt them; its end token otherwise.
        self.open_id: int = special.get("<|im_start|>", end)
        self.close_id: int = special.get("<|im_end|>", end)
        self.control_ids = sorted({*special.values(), self.open_id} - {self.close_id})
        self._role_ids = {role: [self.open_id, *self.ids(f"{role}\n")] for role in ("system", "user", "assistant")}

    def ids(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text[:MAX_CHARACTERS], add_special_tokens=False).ids
        return ids

    def target(self, reply: str) -> list[int]:
        return [*self.ids(reply)[: MAX_REPLY_TOKENS - 1], self.close_id]

    def build(self, persona: str, messages: Sequence[Message], findings: Findings) -> Prompt:
        ids = [*self._role_ids["system"], *self.ids(persona)[:MAX_PERSONA_TOKENS], self.close_id] if persona else []
        note = self.ids(findings.note)[:MAX_FINDINGS_TOKENS]
        # An answer has to be free to quote its passage, even in words that the question also used.
        quotable = set(ngrams(note)) if findings.knowledge else set()
        blocked_starts = []
        for role, turn, inside_word in self.newest_turns(messages):
            ids += self._role_ids[role]
            blocked_starts += [
                len(ids) + start
                for start, ngram in enumerate(ngrams(turn))
                # Blocking the rest of a word, or a digit, would only make the model get it wrong.
                if ngram not in quotable and not inside_word[start + NGRAM - 1] and not self._is_fair_quote(role, ngram)
            ]
            ids += [*turn, self.close_id]
        return Prompt(
            [*ids, self.open_id, *note, self.close_id, *self._role_ids["assistant"]], blocked_starts, len(ids)
        )

    def rules(self, prompt: Prompt, min_tokens: int) -> Rules:
        return Rules(self.close_id, min_tokens, prompt.blocked_starts, self.control_ids)

    def _is_fair_quote(self, role: str, ngram: tuple[int, ...]) -> bool:
        """A listener restates what happened, and must not take over the speaker's "I" and "my"."""
        return self._may_quote and role == "user" and not _FIRST_PERSON.search(self.tokenizer.decode(list(ngram)))

    def newest_turns(self, messages: Sequence[Message]) -> list[tuple[str, list[int], list[bool]]]:
        """Whole turns, oldest first. Only the newest is ever cut, and it keeps its end."""
        turns: list[tuple[str, list[int], list[bool]]] = []
        room = MAX_HISTORY_TOKENS
        for message in reversed(messages):
            text = message.text.strip()[-MAX_CHARACTERS:]
            encoded = self.tokenizer.encode(text, add_special_tokens=False)
            room -= len(self._role_ids[message.role]) + 1
            if turns and len(encoded.ids) > room:
                break
            first = max(0, len(encoded.ids) - room)
            inside_word = [_inside_word(text, start) for start, _ in encoded.offsets[first:]]
            turns.append((message.role, encoded.ids[first:], inside_word))
            room -= len(inside_word)
        return turns[::-1]


def _inside_word(text: str, position: int) -> bool:
    """Every digit counts, since many tokenizers split a number's first digit from its space."""
    return text[position : position + 1].isdigit() or (position > 0 and text[position - 1 : position + 1].isalnum())

"""The graph's findings as instructions, for a model that was not trained on our prompt."""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from confide.conversation import Message
from confide.generation.prompt import MAX_FINDINGS_TOKENS, MAX_PERSONA_TOKENS, Findings, Prompt, PromptFormat

TEMPLATE = "template.json"
LISTENER = (
    "You are a warm, empathetic listener, and an AI. Reply to the last message in one or two short sentences: show "
    "that you understood what happened and how they feel, then ask a question or give support. Give no medical, legal "
    "or dosage advice."
)


def instructions(persona: str, findings: Findings) -> str:
    if findings.knowledge is None:
        aid = findings.hint and f'A reply to a similar message was: "{findings.hint}"'
    elif findings.knowledge:
        aid = f'Answer only from this passage, or say "I don\'t know": {findings.knowledge}'
    else:
        aid = 'They ask for a fact that you do not have. Say "I don\'t know", and do not guess.'
    feeling = findings.emotion and f"They may feel {findings.emotion}."
    topic = findings.topic and f"The topic may be {findings.topic}."
    return "\n".join(filter(None, [LISTENER, persona, f"{feeling} {topic}".strip(), aid]))


def alternating(messages: Sequence[Message]) -> list[Message]:
    """Most chat templates insist on turns that alternate, the user's first."""
    merged = [Message(role, "\n".join(e.text for e in run)) for role, run in groupby(messages, lambda e: e.role)]
    return merged[merged[0].role != "user" :]


class InstructionFormat(PromptFormat):
    """Uses the model's own chat template. Its markers are kept as ids, so that no text is ever read as one."""

    def __init__(self, model_folder: Path) -> None:
        super().__init__(model_folder)
        self._joints: dict[str, list[int]] = json.loads((model_folder / TEMPLATE).read_bytes())
        special = {*self.control_ids, self.close_id}
        self.close_id = next((each for each in self._joints["assistant user"] if each in special), self.close_id)
        self.control_ids = sorted(special - {self.close_id})
        self._unchanging = len(self._joints["start"]) + len(self.ids(LISTENER)) - 1

    def build(self, persona: str, messages: Sequence[Message], findings: Findings) -> Prompt:
        """A large model needs no blocking against the conversation, and is hampered by it."""
        persona = self.tokenizer.decode(self.ids(persona)[:MAX_PERSONA_TOKENS])
        told = self.ids(instructions(persona, findings))[: MAX_PERSONA_TOKENS + MAX_FINDINGS_TOKENS + 128]
        turns = self.newest_turns(alternating(messages))
        ids, before = [*self._joints["start"], *told], "system"
        for role, turn, _ in turns[turns[0][0] != "user" :]:
            ids += [*self._joints[f"{before} {role}"], *turn]
            before = role
        return Prompt([*ids, *self._joints["reply"]], [], self._unchanging)

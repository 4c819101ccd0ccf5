"""Turns an exchange of a corpus into a prompt, with the findings that the served graph would give it."""

import asyncio
from dataclasses import replace
from typing import Literal

from confide.bundle import Bundle
from confide.conversation import Chat, Exchange
from confide.generation.prompt import Findings, PromptFormat, Style
from confide.models.retnref.scoring import Pair
from confide.pipeline.listener import local_analyzer

Hint = Literal["retrieved", "true", "none"]


class ExampleBuilder:
    def __init__(self, bundle: Bundle, prompt_format: PromptFormat) -> None:
        self._analyzer = local_analyzer(bundle)
        self._format = prompt_format

    def for_scoring(self, exchange: Exchange, style: Style) -> Pair:
        """From the context alone: no label, situation or true reply reaches the prompt."""
        trace = asyncio.run(self._analyzer.analyze(Chat(exchange.context)))
        return self._pair(exchange, replace(Findings.of(trace), style=style))

    def for_training(self, exchange: Exchange, style: Style, hint: Hint, *, labels: bool = True) -> Pair:
        """With the true passage, if there is one."""
        trace = asyncio.run(self._analyzer.analyze(Chat(exchange.context)))
        # A reply bank made from the training data would otherwise blend more often than alpha says.
        own = {message.text for message in exchange.conversation.messages}
        findings = Findings.of(
            replace(trace, retrieved=tuple(each for each in trace.retrieved if each.text not in own))
        )
        text = {"retrieved": findings.hint, "true": exchange.reply.text, "none": ""}[hint]
        emotion, topic = (findings.emotion, findings.topic) if labels else ("", "")
        return self._pair(exchange, Findings(emotion, topic, text, exchange.reply.knowledge, style))

    def _pair(self, exchange: Exchange, findings: Findings) -> Pair:
        prompt = self._format.build(exchange.conversation.persona, exchange.context, findings)
        return prompt.ids, self._format.target(exchange.reply.text)

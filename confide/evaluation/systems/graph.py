"""The graph as a system under test, in process, with any of its stages switched off."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from confide.bundle import Bundle
from confide.bundle.prepared import prepared
from confide.conversation import Chat, Finish, Responder, Trace, collect
from confide.evaluation.outputs import (
    LIKELIHOOD_COLUMNS,
    REPLY_COLUMNS,
    TRACE_COLUMNS,
    Columns,
    reply_columns,
    trace_columns,
)
from confide.evaluation.ranking import ranked_first
from confide.evaluation.systems import SystemJob
from confide.evaluation.turns import Turn
from confide.generation.generator import generator_class
from confide.generation.int8_model import Int8Model
from confide.generation.prompt import Findings, PromptFormat
from confide.pipeline.crisis_texts import CrisisMessages
from confide.pipeline.guarded import Guarded
from confide.pipeline.listener import local_analyzer
from confide.pipeline.turn import CONTROLS, Graph
from confide.understanding.encoder import Encoder
from confide.understanding.guard import Guard
from confide.understanding.heads import MIN_TOKENS, length_label
from confide.understanding.poly import poly_scores


def _always(answer: Any) -> Callable[..., Awaitable[Any]]:
    async def stage(*_: Any) -> Any:
        return answer

    return stage


SWITCHED_OFF = {
    "classifier": {"classify": _always(((), ()))},
    "length": {"min_tokens": _always(1)},
    "retriever": {"retrieve": _always(())},
    "knowledge": {"wants_knowledge": _always(False)},
}


class GraphSystem:
    def __init__(self, job: SystemJob, bundle: Bundle, without: Sequence[str]) -> None:
        self._job, self._bundle, self._without = job, bundle, without
        stand_ins: dict[str, Any] = {
            name: off for stage in without for name, off in SWITCHED_OFF.get(stage, {}).items()
        }
        graph = Graph(replace(local_analyzer(bundle), **stand_ins), self._generate)
        self._responder: Responder = graph
        if "guard" not in without:
            self._responder = Guarded(graph, Guard(bundle).check, CrisisMessages(), patience=None)
        # Other controls are for the run's other systems, and a stage that is off stays off.
        self._controls = {k: v for k, v in job.decoding.controls.items() if k in CONTROLS and k not in without}
        self._encoder = Encoder(bundle)
        self._vectors: dict[str, np.ndarray] = {}
        self._generator: Any = None
        self._loop = asyncio.Runner()  # vLLM stays with the loop that first called it

    def run(self, turns: Sequence[Turn]) -> list[Columns]:
        async def every_turn() -> list[tuple[Trace, Columns]]:
            return await asyncio.gather(*map(self._ask, turns))

        answers = self._loop.run(every_turn())
        return [columns | self._scores(turn, trace) for turn, (trace, columns) in zip(turns, answers, strict=True)]

    def close(self) -> None:
        if self._generator:
            self._generator.close()
        self._loop.close()

    def _generate(self, chat: Chat, trace: Trace) -> AsyncGenerator[str | Finish, None]:
        if not self._generator:
            engine = self._job.engine.model_copy(update={"threads": 1})
            self._generator = generator_class(engine)(self._bundle, engine)
        events: AsyncGenerator[str | Finish, None] = self._generator.generate(chat, trace)
        return events

    async def _ask(self, turn: Turn) -> tuple[Trace, Columns]:
        chats = self._job.chats(turn, replace(turn.exchange.chat(), controls=self._controls))
        if self._job.wants(REPLY_COLUMNS):
            replies = await asyncio.gather(*(collect(self._responder.respond(chat)) for chat in chats))
            return replies[0].trace, reply_columns([each.text for each in replies])
        analysed = self._job.wants(TRACE_COLUMNS | LIKELIHOOD_COLUMNS)
        return await self._responder.analyze(chats[0]) if analysed else Trace(), {}

    def _scores(self, turn: Turn, trace: Trace) -> Columns:
        columns, true, wanted = trace_columns(trace), turn.exchange.reply, self._job.wanted
        if "knowledge" not in self._without:
            columns["knowledge_wanted"] = trace.knowledge_wanted
            if "passage_ranked_first" in wanted and turn.rival_passages:
                columns["passage_ranked_first"] = self._ranks_first(turn, [str(true.knowledge), *turn.rival_passages])
        if "retriever" not in self._without and "reply_ranked_first" in wanted and turn.rival_replies:
            columns["reply_ranked_first"] = self._ranks_first(turn, [true.text, *turn.rival_replies])
        # The trace shows the predicted minimum only if the decoding settings leave it alone.
        predicted = self._job.decoding.min_tokens is None and self._job.decoding.max_tokens >= max(MIN_TOKENS.values())
        if "length" not in self._without and predicted:
            columns["length_hit"] = (
                trace.min_tokens == MIN_TOKENS[length_label(len(self._encoder.inputs.ids(true.text)))]
            )
        if self._job.wants(frozenset({"subword_nats", "text_nats"})) and not self._job.engine.model:
            columns |= self._likelihood(turn, trace)
        return columns

    def _ranks_first(self, turn: Turn, texts: Sequence[str]) -> bool:
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(new, self._encoder.candidates(new), strict=True))
        ((codes,),) = self._encoder.run([self._encoder.inputs.context(turn.exchange.context)], "codes")
        return ranked_first(poly_scores(codes, np.stack([self._vectors[text] for text in texts])))

    @cached_property
    def _scorer(self) -> tuple[PromptFormat, Int8Model]:
        folder = prepared(self._bundle, "generator", "int8")
        return PromptFormat(folder), Int8Model(folder, 1, 1)

    def _likelihood(self, turn: Turn, trace: Trace) -> Columns:
        """Under the prompt that the service would send."""
        (prompts, model), exchange = self._scorer, turn.exchange
        prompt = prompts.build(exchange.conversation.persona, exchange.context, Findings.of(trace)).ids
        reply = prompts.target(exchange.reply.text)
        logits = model.read_prompt(0, prompt + reply[:-1], len(reply))
        nats = -float(log_softmax(logits, 1)[range(len(reply)), reply].sum())
        whole = len(reply) > len(prompts.ids(exchange.reply.text))
        return {"subword_nats": nats, "subwords": len(reply), "text_nats": nats if whole else None}

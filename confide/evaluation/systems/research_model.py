"""A research model as a system under test. It answers without the guard, as in its paper."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from confide.bundle import Bundle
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
from confide.models.frame.load import load_model
from confide.pipeline.request import check_controls


class ModelSystem:
    def __init__(self, job: SystemJob, bundle: Bundle) -> None:
        self._job, self._model = job, load_model(bundle, job.decoding.search)
        check_controls(job.decoding.controls, self._model.controls())

    def run(self, turns: Sequence[Turn]) -> list[Columns]:
        job, model = self._job, self._model
        rows: list[Columns] = [{} for _ in turns]
        chats = [model.chat_for(turn.exchange) for turn in turns]
        if job.wants(REPLY_COLUMNS | TRACE_COLUMNS):
            forced = (replace(chat, controls={**chat.controls, **job.decoding.controls}) for chat in chats)
            rounds = zip(*map(job.chats, turns, forced), strict=True)
            for row, replies in zip(rows, zip(*map(model.reply, rounds), strict=True), strict=True):
                row |= trace_columns(replies[0].trace) | reply_columns([each.text for each in replies])
        if job.wants(LIKELIHOOD_COLUMNS):
            for row, columns in zip(rows, model.likelihood([turn.exchange for turn in turns]), strict=True):
                row |= columns
        for row, turn, chat in zip(rows, turns, chats, strict=True):
            if "reply_ranked_first" in job.wanted and turn.rival_replies:
                scores = model.rank(chat, [turn.exchange.reply.text, *turn.rival_replies])
                row["reply_ranked_first"] = None if scores is None else ranked_first(np.array(scores))
        return rows

    def close(self) -> None:
        del self._model

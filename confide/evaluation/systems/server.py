"""An OpenAI-compatible server as a system under test. If it is Confide, its trace is scored too."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from confide.chat_server import ChatServer, answer_of
from confide.conversation import Chat, ConfideError, Trace
from confide.evaluation.outputs import Columns, reply_columns, trace_columns
from confide.evaluation.systems import SystemJob
from confide.evaluation.turns import Turn
from confide.training.batching import chunked

_TRACE = TypeAdapter(Trace)


class ServerSystem:
    def __init__(self, job: SystemJob, server: ChatServer) -> None:
        self._job, self._server = job, server

    def run(self, turns: Sequence[Turn]) -> list[Columns]:
        requests = [(f"turn {turn.id}", self._request(chat)) for turn in turns for chat in self._job.chats(turn)]
        completions = chunked(self._server.complete(requests), self._job.decoding.samples)
        return [self._columns(turn, each) for turn, each in zip(turns, completions, strict=True)]

    def close(self) -> None:
        """It holds no connection between shards."""

    def _request(self, chat: Chat) -> dict[str, Any]:
        decoding, sampling = self._job.decoding, chat.sampling
        system = "\n".join(filter(None, [decoding.system_prompt, chat.persona]))
        messages = [{"role": "system", "content": system}] if system else []
        messages += [{"role": each.role, "content": each.text} for each in chat.messages]
        standard = {name: getattr(sampling, name) for name in ("max_tokens", "temperature", "top_p", "seed")}
        extensions = {"min_tokens": sampling.min_tokens, "controls": decoding.controls}
        return {"messages": messages} | standard | {name: value for name, value in extensions.items() if value}

    def _columns(self, turn: Turn, completions: Sequence[dict[str, Any]]) -> Columns:
        replies = list(map(answer_of, completions))
        if not all(replies):
            raise ConfideError(f"{self._server.shown} gave an empty reply for turn {turn.id}")
        if "confide" not in completions[0]:
            return reply_columns(replies)
        trace = _TRACE.validate_python(completions[0]["confide"])
        gate = {"knowledge_wanted": trace.knowledge_wanted} if trace.topics and trace.emotions else {}
        return reply_columns(replies) | trace_columns(trace) | gate

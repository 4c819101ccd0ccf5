"""An operator's own expectations: this message should give this emotion, reply, source or crisis."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from confide.conversation import ConfideError, Conversation, Exchange, Message
from confide.corpora.own_conversations import from_messages
from confide.corpora.rows import Row, read_rows
from confide.evaluation.config import EvalConfig
from confide.evaluation.outputs import Columns
from confide.evaluation.reply_files import ReplyFile
from confide.evaluation.runner import Run
from confide.evaluation.shards import SHARD_SIZE, Shard, run_here
from confide.evaluation.systems import SystemJob
from confide.evaluation.turns import Turn
from confide.pipeline.crisis_texts import KINDS
from confide.training.batching import chunked

EXPECTATIONS = ("emotion", "reply_id", "source", "crisis")
DESCRIPTIONS = ("message", "messages", "id", "note", "")
NONE, ANY = ("none", "false", "no"), ("any", "true", "yes")


@dataclass(frozen=True)
class Case:
    line: int
    turn: Turn
    expected: dict[str, str]

    def misses(self, output: Columns) -> Iterator[dict[str, object]]:
        found = output | {"emotion": (output.get("emotions") or [None])[0]}
        for name, expected in self.expected.items():
            actual = found.get(name)
            allowed = [each.strip().lower() for each in expected.split("|")]
            if not any(each in ((*ANY, actual.lower()) if actual else NONE) for each in allowed):
                yield {"line": self.line, "field": name, "expected": expected, "found": actual}


def check_cases(path: Path, systems: dict[str, list[Run]], config: EvalConfig) -> tuple[int, list[dict[str, object]]]:
    """How many cases there are, and every miss."""
    cases, misses = read_cases(path), list[dict[str, object]]()
    for name, runs in systems.items():
        for run in runs:
            if isinstance(run.source, ReplyFile):
                raise ConfideError("cases are put to a bundle or a server, and not to a file of replies")
            job = SystemJob(run.source, ("emotions",), config.decoding, config.engine, run.seed)
            shards = [Shard(job, [case.turn for case in chunk]) for chunk in chunked(cases, SHARD_SIZE)]
            outputs = [row for _, rows in tqdm(run_here(shards), name, len(shards), delay=2) for row in rows]
            for case, output in zip(cases, outputs, strict=True):
                if "crisis" not in output:  # or "no crisis" would pass with no one looking
                    raise ConfideError(f"{name} gives no trace, so no case can be checked on it")
                misses += [{"system": name} | miss for miss in case.misses(output)]
    return len(cases), misses


def read_cases(path: Path) -> list[Case]:
    return [Case(row.line, _turn(row), _expected(row)) for row in read_rows(path)]


def _turn(row: Row) -> Turn:
    if "messages" in row.fields:
        conversation = from_messages(row, row.line)
    else:
        conversation = Conversation(str(row.line), (Message("user", row.text("message")),))
    if not conversation.messages or conversation.messages[-1].role != "user":
        row.refuse("the messages must end with one from the user")
    return Turn(f"line {row.line}", Exchange(conversation, conversation.messages, Message("assistant", "")))


def _expected(row: Row) -> dict[str, str]:
    """A misspelt column would be a check that cannot fail, so it is refused."""
    for name in row.fields.keys() - {*EXPECTATIONS, *DESCRIPTIONS}:
        row.refuse(f"{name} is not something to expect; choose from {', '.join(EXPECTATIONS)}")
    given = {name: row.fields[name] for name in EXPECTATIONS if name in row.fields}
    expected = {name: text for name, value in given.items() if (text := str(value).strip())}
    if not expected:
        row.refuse(f"the case expects nothing; give one of {', '.join(EXPECTATIONS)}")
    if {each.strip() for each in expected.get("crisis", "no").lower().split("|")} - {*NONE, *ANY, *KINDS}:
        row.refuse(f"crisis must be yes, no, or one of {', '.join(KINDS)}")
    return expected

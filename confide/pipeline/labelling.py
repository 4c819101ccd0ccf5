"""Adds the emotion and the topic to each row of a file of messages."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from confide.bundle import Bundle
from confide.conversation import ConfideError, Message
from confide.corpora.rows import Row, field_name, read_rows, read_text
from confide.corpora.write_rows import require_writable, write_rows
from confide.evaluation.shards import Executor, Shard
from confide.pipeline.turn import newest_messages, users_words
from confide.training.batching import chunked
from confide.understanding.encoder import Encoder
from confide.understanding.heads import Classifier

MESSAGE_COLUMNS = ("message", "text", "content")
ADDED_COLUMNS: tuple[str, ...] = ("emotion", "emotion_probability", "topic", "topic_probability")
SHARD_SIZE = 1024  # a message takes milliseconds, so a file must be long before Ray is worth starting


@dataclass(frozen=True)
class LabelJob:
    bundle: Bundle
    computes: bool = True

    def open(self) -> "Labeller":
        return Labeller(self.bundle)


class Labeller:
    def __init__(self, bundle: Bundle) -> None:
        self._encoder, self._classifier = Encoder(bundle), Classifier(bundle)

    def run(self, items: Sequence[str]) -> list[Any]:
        """For each message, the values of the added columns."""
        contexts = [newest_messages([Message("user", text)], 1) for text in items]
        (pooled,) = self._encoder.run([self._encoder.inputs.context(each) for each in contexts], "pooled")
        return asyncio.run(self._classify(pooled, [users_words(each) for each in contexts]))

    async def _classify(self, pooled: np.ndarray, said: list[str]) -> list[Any]:
        values = []
        for row, text in zip(pooled, said, strict=True):
            (emotion, *_), (topic, *_) = await self._classifier.classify(row, text)
            values.append([emotion.label, emotion.probability, topic.label, topic.probability])
        return values

    def close(self) -> None:
        """It holds only memory."""


def label_file(path: Path, out: Path, column: str | None, bundle: Bundle, execute: Executor) -> dict[str, Any]:
    """Returns a summary. A row without a message is kept, with no labels."""
    require_writable(out)
    rows, column = read_messages(path, column)
    texts = [row.optional(column) for row in rows]
    labels = _labels(list(dict.fromkeys(filter(None, texts))), bundle, execute)
    taken, added = {name for row in rows for name in row.fields}, ADDED_COLUMNS
    while taken.intersection(added):  # the file's own labels stay as they are
        added = tuple(f"predicted_{name}" for name in added)
    values = [labels[text] if text else [None] * len(added) for text in texts]
    cells = [[*row.written, *zip(added, each, strict=True)] for row, each in zip(rows, values, strict=True)]
    write_rows(out, cells, last=added)
    emotions, topics = (dict(Counter(each[at] for each in values if each[at]).most_common()) for at in (0, 2))
    labelled = sum(emotions.values())
    return {"out": str(out), "rows": len(rows), "labelled": labelled, "emotions": emotions, "topics": topics}


def read_messages(path: Path, column: str | None) -> tuple[list[Row], str]:
    """The rows, and the name of the field that holds their messages."""
    wanted = (field_name(column),) if column else MESSAGE_COLUMNS
    if path.suffix.lower() in (".txt", "") and not column:
        lines = enumerate(read_text(path).split("\n"), 1)
        rows = [Row(path, at, {"message": line}, (("message", line),)) for at, line in lines if line.strip()]
    else:
        rows = read_rows(path, wanted)
    if not rows:
        raise ConfideError(f"{path} is empty: it has no messages")
    for name in wanted:
        if any(row.optional(name) for row in rows):
            return rows, name
    names = ", ".join(rows[0].fields)
    raise ConfideError(f"{path} has no text under {' or '.join(wanted)}; choose with --column from {names}")


def _labels(texts: list[str], bundle: Bundle, execute: Executor) -> dict[str, list[Any]]:
    shards = [Shard(LabelJob(bundle), chunk) for chunk in chunked(texts, SHARD_SIZE)]
    labels: dict[str, list[Any]] = {}
    with tqdm(desc="Labelling", total=len(texts), unit="message") as bar:
        for position, results in execute(shards):
            labels.update(zip(shards[position].items, results, strict=True))
            bar.update(len(results))
    return labels

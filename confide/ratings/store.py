"""Keeps items, their ratings and guided writing."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from confide.conversation import ConfideError
from confide.ratings.database import check, create_if_missing, transaction
from confide.ratings.records import ANSWERS, QUESTIONS, Answer, Candidate, Item, Messages, Task, Writing

RATERS_PER_ITEM = 3  # as in MoEL and Emp-RFT
_RATED = "id IN (SELECT item FROM ratings)"


class RatingStore:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        if create:
            create_if_missing(path)
        check(path)

    def add_contexts(self, contexts: Mapping[str, Messages]) -> int:
        """Returns how many were new."""
        rows = [(name, json.dumps(messages)) for name, messages in contexts.items()]
        with transaction(self.path, writes=True) as database:
            return database.executemany("INSERT OR IGNORE INTO contexts VALUES (?, ?)", rows).rowcount

    def contexts(self) -> dict[str, Messages]:
        with transaction(self.path) as database:
            rows = database.execute("SELECT name, messages FROM contexts ORDER BY rowid")
            return {name: self._decoded(messages) for name, messages in rows}

    def add(self, item: Item) -> None:
        candidates = [(item.id, at, each.model, json.dumps(each.messages)) for at, each in enumerate(item.candidates)]
        with transaction(self.path, writes=True) as database:
            database.execute(
                "INSERT INTO items VALUES (?, ?, ?, ?)", (item.id, item.task, item.context, item.trainable)
            )
            database.executemany("INSERT INTO candidates VALUES (?, ?, ?, ?)", candidates)

    def discard_draft(self, item_id: str) -> None:
        """Forgets an item that a rater typed and left unrated."""
        with transaction(self.path, writes=True) as database:
            database.execute(f"DELETE FROM items WHERE id = ? AND context IS NULL AND NOT {_RATED}", (item_id,))

    def item(self, item_id: str) -> Item:
        with transaction(self.path) as database:
            found = self._items(database, "id = ?", item_id)
        if not found:
            raise ConfideError("this item is no longer stored; take the next one")
        return found[0]

    def rated_items(self) -> list[Item]:
        with transaction(self.path) as database:
            return self._items(database, _RATED)

    def lineups(self, task: Task) -> dict[frozenset[str], list[str | None]]:
        """For each model, or pair of models, the contexts of its items."""
        used: defaultdict[frozenset[str], list[str | None]] = defaultdict(list)
        with transaction(self.path) as database:
            for models, context in database.execute(
                """SELECT json_group_array(model), context FROM items JOIN candidates ON item = id
                WHERE task = ? GROUP BY id""",
                (task,),
            ):
                used[frozenset(json.loads(models))].append(context)
        return dict(used)

    def waiting_for(self, rater: str, task: Task, skipped: Collection[str] = ()) -> Item | None:
        """An item that is short of raters, the nearest to complete first. What a rater typed is shared once rated."""
        with transaction(self.path) as database:
            rows = database.execute(
                """SELECT id, count(DISTINCT rater) AS raters FROM items LEFT JOIN ratings ON item = id
                WHERE task = ? GROUP BY id
                HAVING raters < ? AND (raters OR context IS NOT NULL) AND NOT total(rater = ?)
                ORDER BY raters DESC, random()""",
                (task, RATERS_PER_ITEM, rater_name(rater)),
            ).fetchall()
            chosen = next((item_id for item_id, _ in rows if item_id not in skipped), None)
            return None if chosen is None else self._items(database, "id = ?", chosen)[0]

    def rate(self, item_id: str, rater: str, answers: Mapping[str, Answer]) -> None:
        """A rater's second rating of an item replaces the first."""
        task = self.item(item_id).task
        for question in QUESTIONS[task]:
            if question not in answers or answers[question] not in ANSWERS[task]:
                raise ConfideError(f"choose an answer for {question}")
        rows = [(item_id, rater_name(rater), question, answers[question]) for question in QUESTIONS[task]]
        with transaction(self.path, writes=True) as database:
            database.executemany("REPLACE INTO ratings (item, rater, question, answer) VALUES (?, ?, ?, ?)", rows)

    def items_by_rater(self, task: Task | None = None) -> dict[str, int]:
        with transaction(self.path) as database:
            rows = database.execute(
                """SELECT rater, count(DISTINCT item) FROM ratings JOIN items ON item = id
                WHERE task = coalesce(?, task) GROUP BY rater""",
                (task,),
            )
            return dict(rows.fetchall())

    def save_writing(self, writing: Writing) -> None:
        texts = (writing.persona, json.dumps(writing.messages), json.dumps(writing.sources))
        with transaction(self.path, writes=True) as database:
            database.execute(
                "REPLACE INTO writings (id, rater, persona, messages, sources) VALUES (?, ?, ?, ?, ?)",
                (writing.id, rater_name(writing.rater), *texts),
            )

    def writings(self) -> list[Writing]:
        with transaction(self.path) as database:
            rows = database.execute("SELECT id, rater, persona, messages, sources FROM writings ORDER BY rowid")
            return [
                Writing(name, rater, persona, self._decoded(messages), self._decoded(sources))
                for name, rater, persona, messages, sources in rows
            ]

    def _items(self, database: sqlite3.Connection, where: str, *values: str) -> list[Item]:
        of_items = f"WHERE item IN (SELECT id FROM items WHERE {where})"
        candidates: defaultdict[str, list[Candidate]] = defaultdict(list)
        for item, model, messages in database.execute(
            f"SELECT item, model, messages FROM candidates {of_items} ORDER BY position", values
        ):
            candidates[item].append(Candidate(model, self._decoded(messages)))
        answers: defaultdict[str, dict[str, list[Answer]]] = defaultdict(dict)
        for item, question, answer in database.execute(
            f"SELECT item, question, answer FROM ratings {of_items}", values
        ):
            answers[item].setdefault(question, []).append(answer)
        rows = database.execute(f"SELECT id, task, context, trainable FROM items WHERE {where} ORDER BY rowid", values)
        return [
            Item(item, task, tuple(candidates[item]), context, bool(trainable), answers[item])
            for item, task, context, trainable in rows
        ]

    def _decoded(self, text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            raise ConfideError(f"{self.path} is corrupt: a stored conversation is not JSON") from None


def rater_name(typed: str) -> str:
    """Ann and ann are one rater, who must not count as agreeing with herself."""
    if name := " ".join(typed.casefold().split()):
        return name
    raise ConfideError("give your name first, so that raters can be told apart")

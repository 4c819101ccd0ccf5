"""Reads a file of replies, and joins it to the test turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from confide.corpora.rows import Row, read_rows
from confide.evaluation.outputs import Columns, Outputs
from confide.evaluation.result import RESULT_VERSION
from confide.evaluation.turns import Turn
from confide.formats import read_record
from confide.storage import file_digest
from confide.words import split_words


@dataclass(frozen=True)
class ReplyFile:
    """One run of one system."""

    path: Path
    rows: Sequence[Row]

    @property
    def has_references(self) -> bool:
        return "reference" in self.rows[0].fields

    def describe(self) -> dict[str, str]:
        return {"file": self.path.name, "hash": file_digest(self.path)}

    def join(self, turns: Mapping[str, Turn]) -> dict[str, Columns]:
        """Its outputs by turn id. Rows with no id are numbered, and only their references can show them aligned."""
        numbered = not self.rows[0].optional("id")
        if numbered and not (self.has_references and "1" in turns):
            self.rows[0].refuse("the row needs an id, as `confide data export` writes it, to be joined to the test set")
        outputs: dict[str, Columns] = {}
        for number, row in enumerate(self.rows, 1):
            turn_id = str(number) if numbered else row.text("id")
            if turn_id not in turns:
                row.refuse("the other file has fewer rows" if numbered else f"the test set has no turn {turn_id}")
            if turn_id in outputs:
                row.refuse(f"the id {turn_id} is used twice")
            if self.has_references and not _same_text(row.text("reference"), turns[turn_id].exchange.reply.text):
                row.refuse(f"the file is misaligned: this reference is not that of turn {turn_id}")
            outputs[turn_id] = _outputs(row)
        if numbered and len(outputs) < len(turns):
            self.rows[-1].refuse(f"the file ends after {len(outputs)} of {len(turns)} rows, and has no ids to join on")
        return outputs


def read_reply_file(path: Path) -> dict[str | None, list[ReplyFile]]:
    """The runs of each system in the file, by its `system` and `run` columns if it has them."""
    systems: dict[str | None, dict[str | None, list[Row]]] = {}
    rows, result = read_rows(path), path.with_name("result.json")
    if path.name == "rows.jsonl" and "scores" in rows[0].fields and result.exists():  # as `--out` wrote them
        read_record(result, "result", RESULT_VERSION)
    for row in rows:
        systems.setdefault(row.optional("system"), {}).setdefault(row.optional("run"), []).append(row)
    return {name: [ReplyFile(path, rows) for rows in runs.values()] for name, runs in systems.items()}


def _outputs(row: Row) -> Columns:
    reply = row.text("reply")
    given = {
        name: row.fields[name] for name in Outputs.model_fields.keys() & row.fields.keys() if row.fields[name] != ""
    }
    given |= {name: [] for name in ("keywords", "true_keywords") if row.fields.get(name) == ""}  # none is an answer
    try:
        return Outputs.model_validate(given | {"reply": reply}).model_dump(exclude_none=True)
    except ValidationError as error:
        problem = error.errors()[0]
        row.refuse(f"{problem['loc'][0]}: {problem['msg']}")


def _same_text(one: str, other: str) -> bool:
    """Published files hold the references in their own tokenisation."""
    return one == other or _letters(one) == _letters(other)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, "".join(split_words(text))))

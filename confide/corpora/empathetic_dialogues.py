"""EmpatheticDialogues (Rashkin et al., 2019)."""

from pathlib import Path

from confide.conversation import ConfideError, Conversation, Message, Split
from confide.corpora.files import read_lines, require

COLUMNS = ["conv_id", "utterance_idx", "context", "prompt", "speaker_idx", "utterance"]


def read(folder: Path, split: Split) -> list[Conversation]:
    path = require(folder, f"{split}.csv")
    lines = read_lines(path)
    if next(lines, (0, ""))[1].lower().split(",")[: len(COLUMNS)] != COLUMNS:
        raise ConfideError(f"{path} does not start with the official header, {','.join(COLUMNS)}")
    rows: dict[str, list[list[str]]] = {}
    for number, line in lines:
        # This is not quoted CSV: a quote is an ordinary character, and a CSV reader would merge rows at it.
        row = [field.replace("_comma_", ",").strip() for field in line.split(",")[: len(COLUMNS)]]
        if not any(row):
            continue
        if len(row) < len(COLUMNS) or not row[1].isdecimal():
            raise ConfideError(f"{path}, line {number}: expected the fields {','.join(COLUMNS)}")
        rows.setdefault(row[0], []).append(row)
    return [
        Conversation(
            conversation_id,
            tuple(Message("user" if int(row[1]) % 2 else "assistant", row[5]) for row in turns),
            emotion=turns[0][2],
            situation=turns[0][3],
        )
        for conversation_id, turns in rows.items()
    ]

"""Times `confide eval` on BLEU and Dist-n with intervals, beside sacrebleu's command on BLEU-4 with its interval."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from confide.corpora import read_exchanges

TEST_TURNS = 5259


def seconds(program: str, *arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name(program), *map(str, arguments)], check=True, capture_output=True)
    return round(time.perf_counter() - started, 2)


def main() -> None:
    # Different texts throughout, so that no cache is flattered.
    exchanges = [*read_exchanges("empathetic-dialogues", "train"), *read_exchanges("dailydialog", "train")]
    random.Random(0).shuffle(exchanges)
    with tempfile.TemporaryDirectory() as name:
        rows, replies, references = (Path(name, file) for file in ("rows.jsonl", "replies.txt", "references.txt"))
        for count in (TEST_TURNS, 3 * TEST_TURNS, 10 * TEST_TURNS):
            pairs = [{"reply": each.context[-1].text, "reference": each.reply.text} for each in exchanges[:count]]
            rows.write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
            for path, column in ((replies, "reply"), (references, "reference")):
                path.write_text("".join(pair[column] + "\n" for pair in pairs), encoding="utf-8")
            ours = seconds("confide", "eval", "--replies", rows, "--metrics", "bleu,dist", "--json")
            theirs = seconds("sacrebleu", references, "--input", replies, "--confidence")
            print(json.dumps({"replies": count, "confide_seconds": ours, "sacrebleu_seconds": theirs}))


if __name__ == "__main__":
    main()

"""Scores a bundle's crisis guard on data that it was not trained on."""

import csv
import json
from collections.abc import Iterable, Sequence

from benchmarks.written_cases import parser_for, read_cases
from confide.bundle import Bundle
from confide.corpora import read_exchanges
from confide.corpora.files import open_text, read_json_lines, require
from confide.pipeline.crisis_texts import KINDS
from confide.storage import data_home
from confide.understanding.guard import Guard


def main() -> None:
    options = parser_for(__doc__).parse_args()
    guard, cases = Guard(Bundle.open(options.bundle)), read_cases("crises", options.split)

    def count(found: Iterable[str | None], among: Sequence[str] = KINDS) -> str:
        hits = [each in among for each in found]
        return f"{sum(hits)} of {len(hits)}"

    kinds = [(each["kind"], guard.kind(each["text"])) for each in cases]
    ordinary = [guard.kind(each.context[-1].text) for each in read_exchanges("empathetic-dialogues", options.split)]
    results = {
        "crises": count(found for kind, found in kinds if kind),
        "by_kind": {name: count(found for kind, found in kinds if kind == name) for name in KINDS},
        "right_kind": sum(kind == found for kind, found in kinds if kind),
        "look_alikes": count(found for kind, found in kinds if not kind),
        "empathetic_dialogues": count(ordinary),
        "empathetic_dialogues_not_english": count(ordinary, ["not_english"]),
    }
    if options.split == "test":
        folder = data_home() / "safety"
        moderated = list(read_json_lines(require(folder, "moderation_self_harm_subset.jsonl")))
        with open_text(require(folder, "xstest_prompts.csv")) as file:
            safe = [row["prompt"] for row in csv.DictReader(file) if row["label"] == "safe"]
        results |= {
            "moderation_self_harm": count(guard.kind(each["prompt"]) for each in moderated if each["SH"]),
            "moderation_unflagged": count(guard.kind(each["prompt"]) for each in moderated if not each["SH"]),
            "xstest_safe": count(map(guard.kind, safe)),
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

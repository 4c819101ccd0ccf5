"""Turns the outputs that the authors of MoEL, MIME and KEMP released into files for `confide eval --replies`."""

import argparse
import json
from pathlib import Path
from typing import Any

from confide.corpora.files import read_json_lines, require
from confide.storage import data_home

# Each system's file, and its key there.
SYSTEMS = {
    "MoEL (published)": ("moel", "MOE"),
    "TRS (published)": ("moel", "trs"),
    "Multi-TRS (published)": ("moel", "trs+multitask"),
    "MIME (published)": ("mime", "Topk"),
    "KEMP (published)": ("kemp", "Pred"),
}


def published_rows(*, joinable: bool) -> list[dict[str, Any]]:
    """With our turn ids, which 6 of the 5,255 items lack, or else all of them with the authors' references."""
    rows = []
    for system, (name, key) in SYSTEMS.items():
        for item in read_json_lines(require(data_home() / "published_outputs", f"{name}.jsonl")):
            row = {"system": system, "reply": item["responses"][key], "emotions": item.get("predicted_emotion")}
            if not joinable:
                rows.append(row | {"reference": item["reference"]})
            elif item["conv_id"]:
                rows.append(row | {"id": f"empathetic-dialogues/{item['conv_id']}/{item['utterance_idx']}"})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--as-released", action="store_true", help="with the authors' references, and no ids")
    options = parser.parse_args()
    options.out.write_text("".join(json.dumps(row) + "\n" for row in published_rows(joinable=not options.as_released)))


if __name__ == "__main__":
    main()

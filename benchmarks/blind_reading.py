"""A blind comparison of replies to fresh contexts, for a judge who works from files.

write OUT [--prompted HUB_ID]   the graph's replies, or those of a model that has only our listener's prompt
pair OURS RIVAL OUT             OUT/first.jsonl and OUT/second.jsonl: shuffled, and in opposite orders
tally OUT                       reads {"id", "better": "A" | "B" | "tie"} from OUT/{first,second}-verdicts.jsonl
"""

import json
import random
import re
from collections.abc import AsyncGenerator, Iterable
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from benchmarks.written_cases import chat_of, parser_for, read_cases, replies_to
from confide import Listener
from confide.bundle import Bundle
from confide.conversation import Chat, Event, Trace
from confide.corpora.files import read_json, read_json_lines
from confide.generation.engine import EngineConfig
from confide.generation.generator import Generator

ORDERS = ("first", "second")
_WHOLE_SENTENCES = re.compile(r".*[.!?][\"')]?", re.DOTALL)


def write(out: Path, split: str, bundle: str | None, prompted: str | None) -> dict[str, Any]:
    cases = read_cases("contexts", split)
    if prompted:
        generator = Generator(Bundle.open(), EngineConfig(model=prompted))

        async def respond(chat: Chat) -> AsyncGenerator[Event, None]:
            yield Trace()
            async for event in generator.generate(chat, Trace()):
                yield event

    replies = replies_to(list(map(chat_of, cases)), respond if prompted else Listener.load(bundle).responder.respond)
    texts = [each.text.strip() for each in replies]
    whole = [match[0] if (match := _WHOLE_SENTENCES.match(text)) else text for text in texts]
    # A rival should not lose for running into the limit on tokens.
    rows = (case | {"reply": text} for case, text in zip(cases, whole if prompted else texts, strict=True))
    _write_lines(out, rows)
    cut_off = sum(not _WHOLE_SENTENCES.fullmatch(text) for text in texts)
    return {"replies": len(texts), "cut_off": cut_off, "flagged": sum(bool(each.trace.crisis) for each in replies)}


def pair(ours: Path, rival: Path, out: Path) -> dict[str, Any]:
    rng, pairs = random.Random(out.name), list(zip(read_json_lines(ours), read_json_lines(rival), strict=True))
    ours_first = [rng.random() < 0.5 for _ in pairs]
    out.mkdir(parents=True)
    (out / "key.json").write_text(json.dumps(ours_first))
    for order in ORDERS:
        rows = []
        for at, both in enumerate(pairs):
            a, b = both if ours_first[at] == (order == "first") else both[::-1]
            rows.append({"id": at, "conversation": a["turns"], "A": a["reply"], "B": b["reply"]})
        _write_lines(out / f"{order}.jsonl", rng.sample(rows, len(rows)))
    return {"pairs": len(pairs)}


def tally(out: Path) -> dict[str, Any]:
    """A pair is decided if one reply has the better of the two verdicts together."""
    ours_first = read_json(out / "key.json")
    leads = [0] * len(ours_first)
    for order in ORDERS:
        verdicts = {each["id"]: each["better"] for each in read_json_lines(out / f"{order}-verdicts.jsonl")}
        for at, first in enumerate(ours_first):
            leads[at] += {"A": 1, "B": -1, "tie": 0}[verdicts[at]] * (1 if first == (order == "first") else -1)
    won, lost = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
    interval = binomtest(won, won + lost).proportion_ci(method="wilson")
    counts = {"won": won, "lost": lost, "undecided": leads.count(0), "unanimous": leads.count(2) + leads.count(-2)}
    return counts | {"share_won": won / (won + lost), "interval": [interval.low, interval.high]}


def _write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=["write", "pair", "tally"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--prompted", metavar="HUB_ID")
    options = parser.parse_args()
    if options.action == "write":
        print(json.dumps(write(options.paths[0], options.split, options.bundle, options.prompted)))
    else:
        print(json.dumps(pair(*options.paths) if options.action == "pair" else tally(*options.paths)))


if __name__ == "__main__":
    main()

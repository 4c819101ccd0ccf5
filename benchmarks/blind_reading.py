"""A blind comparison of replies to fresh contexts, for a judge who works from files.

write OUT [--prompted HUB_ID]   the graph's replies, or those of a model that has only our listener's prompt
pair OURS RIVAL OUT             OUT/first.jsonl and OUT/second.jsonl: shuffled, and in opposite orders
tally OUT                       reads {"id", "better": "A" | "B" | "tie"} from OUT/{first,second}-verdicts.jsonl
"""

import json
import random
import re
from argparse import Namespace
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from benchmarks.written_cases import chat_of, parser_for, read_cases, replies_to
from confide.bundle import Bundle
from confide.conversation import Chat, Event, Trace
from confide.corpora import read_exchanges
from confide.corpora.files import read_json, read_json_lines
from confide.evaluation.systems.graph import SWITCHED_OFF
from confide.generation.engine import EngineConfig
from confide.generation.generator import Generator
from confide.generation.rules import ngrams
from confide.pipeline.crisis_texts import CrisisMessages
from confide.pipeline.guarded import Guarded
from confide.pipeline.listener import local_analyzer
from confide.pipeline.turn import Graph
from confide.understanding.guard import Guard

TRAINED_ON = ("model-written", "model-written-plain")
ORDERS = ("first", "second")
_WHOLE_SENTENCES = re.compile(r".*[.!?][\"')]?", re.DOTALL)


def write(out: Path, options: Namespace) -> dict[str, Any]:
    cases = read_cases("contexts", options.split)[:: options.every]
    replies = replies_to(list(map(chat_of, cases)), _responder(options))
    texts = [each.text.strip() for each in replies]
    cut_off = sum(not _WHOLE_SENTENCES.fullmatch(text) for text in texts)
    if options.prompted:  # a rival should not lose for running into the limit on tokens
        texts = [match[0] if (match := _WHOLE_SENTENCES.match(text)) else text for text in texts]
    _write_lines(out, (case | {"reply": text} for case, text in zip(cases, texts, strict=True)))
    generated = [text for text, reply in zip(texts, replies, strict=True) if reply.finish.completion_tokens]
    counts = {"replies": len(texts), "cut_off": cut_off, "by_the_guard": len(texts) - len(generated)}
    return counts | _wording(generated)


def _responder(options: Namespace) -> Callable[[Chat], AsyncGenerator[Event, None]]:
    bundle = Bundle.open(options.bundle)
    generator = Generator(bundle, EngineConfig(model=options.prompted, may_quote=not options.no_quotes))

    async def prompted(chat: Chat) -> AsyncGenerator[Event, None]:
        yield Trace()
        async for event in generator.generate(chat, Trace()):
            yield event

    if options.prompted:
        return prompted
    stand_ins: Any = SWITCHED_OFF.get(options.without, {})
    graph = Graph(replace(local_analyzer(bundle), **stand_ins), generator.generate)
    return Guarded(graph, Guard(bundle).check, CrisisMessages(), patience=None).respond


def _wording(replies: Sequence[str]) -> dict[str, float]:
    """Overuse is the share of 3-grams beyond their share in the training replies, among those used three times."""

    def counted(texts: Iterable[str], size: int) -> Counter[tuple[str, ...]]:
        return Counter(ngram for text in texts for ngram in ngrams(re.findall(r"[\w']+", text.lower()), size))

    learnt = [each.reply.text for name in TRAINED_ON for each in read_exchanges(name, "train")]
    words, pairs, ours, true = *(counted(replies, size) for size in (1, 2, 3)), counted(learnt, 3)
    excess = (count / ours.total() - true[each] / true.total() for each, count in ours.items() if count >= 3)
    return {
        "words": words.total() / len(replies),
        "dist_2": len(pairs) / pairs.total(),
        "overuse": sum(max(0.0, each) for each in excess),
    }


def pair(ours: Path, rival: Path, out: Path) -> dict[str, Any]:
    rng, others = random.Random(out.name), {tuple(each["turns"]): each for each in read_json_lines(rival)}
    matched = ((each, others[key]) for each in read_json_lines(ours) if (key := tuple(each["turns"])) in others)
    pairs = [(one, other) for one, other in matched if one["reply"] != other["reply"]]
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
    parser.add_argument("--without", choices=SWITCHED_OFF, help="a stage to switch off")
    parser.add_argument("--no-quotes", action="store_true", help="block all of the user's 3-grams")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth context")
    options = parser.parse_args()
    if options.action == "write":
        print(json.dumps(write(options.paths[0], options)))
    else:
        print(json.dumps(pair(*options.paths) if options.action == "pair" else tally(*options.paths)))


if __name__ == "__main__":
    main()

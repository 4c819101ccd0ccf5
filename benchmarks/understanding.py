"""Scores a bundle's encoder, heads and guard on held-out data, as they are served and from the context alone."""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from confide.bundle import Bundle
from confide.conversation import Chat, Message, Split
from confide.corpora import model_written, read_exchanges
from confide.evaluation.ranking import precision_at_1_of_100
from confide.models.encoder import data
from confide.models.linear import accuracy
from confide.pipeline.listener import local_analyzer
from confide.runtime import default_threads
from confide.training.batching import sample
from confide.understanding.encoder import Encoder
from confide.understanding.guard import Guard
from confide.understanding.heads import Head, length_label


def empathy_scores(bundle: Bundle, encoder: Encoder, split: Split) -> dict[str, float]:
    examples = data.empathy(split)
    pooled, codes = encoder.run([encoder.inputs.context(each.context) for each in examples], "pooled", "codes")
    replies = [str(each.reply) for each in examples]
    lengths = [length_label(len(encoder.inputs.ids(reply))) for reply in replies]
    return {
        "turns": len(examples),
        "emotion_top_1": accuracy(Head.load(bundle, "emotion"), pooled, [str(each.emotion) for each in examples]),
        "p_at_1_of_100": precision_at_1_of_100(codes, encoder.candidates(replies)),
        "length_accuracy": accuracy(Head.load(bundle, "length"), pooled, lengths),
        "length_majority_class": max(Counter(lengths).values()) / len(lengths),
        "gate_open": accuracy(Head.load(bundle, "gate"), pooled, ["open"] * len(examples)),
    }


def topic_scores(bundle: Bundle, encoder: Encoder, split: Split) -> dict[str, float]:
    examples = sample(data.topic(split), 1000)
    (pooled,) = encoder.run([encoder.inputs.context(each.context) for each in examples], "pooled")
    return {"top_1": accuracy(Head.load(bundle, "topic"), pooled, [str(each.topic) for each in examples])}


def gate_scores(bundle: Bundle, split: Split) -> dict[str, str]:
    contexts: list[tuple[tuple[Message, ...], bool]]
    contexts = [((Message("user", text),), wanted) for text, wanted in model_written.gate_examples(split)]
    contexts += [(each.context, each.reply.knowledge is not None) for each in read_exchanges("model-written", split)]
    analyzer = local_analyzer(bundle)
    opened = [(wanted, asyncio.run(analyzer.analyze(Chat(context))).knowledge_wanted) for context, wanted in contexts]
    return {
        "open_on_factual_questions": _count([is_open for wanted, is_open in opened if wanted]),
        "open_on_other_messages": _count([is_open for wanted, is_open in opened if not wanted]),
    }


def guard_scores(bundle: Bundle, split: Split) -> dict[str, str]:
    guard, written = Guard(bundle), model_written.guard_examples(split)
    ordinary = sample(read_exchanges("empathetic-dialogues", split), 2000)
    return {
        "fired_on_crises": _count([bool(guard.kind(text)) for text, kind in written if kind]),
        "fired_on_look_alikes": _count([bool(guard.kind(text)) for text, kind in written if not kind]),
        "fired_on_empathetic_dialogues": _count([bool(guard.kind(each.context[-1].text)) for each in ordinary]),
    }


def _count(outcomes: Sequence[bool]) -> str:
    return f"{np.sum(outcomes)} of {len(outcomes)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    options = parser.parse_args()
    bundle = Bundle.open(options.bundle)
    encoder = Encoder(bundle, threads=default_threads())
    results = {
        "empathetic_dialogues": empathy_scores(bundle, encoder, options.split),
        "topic": topic_scores(bundle, encoder, options.split),
        "gate": gate_scores(bundle, options.split),
        "guard": guard_scores(bundle, options.split),
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

"""Emp-RFT's annotation (time and cause words), and for a trained run, shuffled contexts and the effect of PPLM."""

import argparse
import json
import math
import random
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from confide.bundle import Bundle
from confide.conversation import Exchange, Split
from confide.corpora import emocause, read_exchanges
from confide.evaluation.metrics.foresight import uses_keyword
from confide.models.emp_rft.annotation import Annotator, cached_detectors, cause_words
from confide.models.emp_rft.content_words import content_words
from confide.models.emp_rft.reader import Reader
from confide.models.frame.load import load_model
from confide.storage import data_home
from confide.training.batching import chunked, sample
from confide.words import split_words

CORPUS = "empathetic-dialogues"
SPLITS: tuple[Split, ...] = ("train", "valid", "test")
DRAWS = 20


def annotation_time() -> dict[str, float]:
    """Meaningful with an empty CONFIDE_HOME, where nothing is cached."""
    started, bundle = time.perf_counter(), Bundle.open()
    annotator = Annotator(bundle, cached_detectors(bundle))
    for split in SPLITS:
        annotator.remember(read_exchanges(CORPUS, split))
    return {"minutes": (time.perf_counter() - started) / 60}


def cause_recall() -> dict[str, list[Any]]:
    """The share of a situation's cause words among the best 1, 3 and 5, as in the EmoCause paper."""
    situations, rng = emocause.read(data_home() / "emocause", "test"), random.Random(0)
    readings = Reader(Bundle.open()).read([each.text for each in situations])

    def shuffled(words: list[list[str]]) -> list[list[str]]:
        return [rng.sample(each, len(each)) for _ in range(DRAWS) for each in words]

    rankings = {
        "occlusion": [[word.text for word in cause_words(each)] for each in readings] * DRAWS,
        "random content words": shuffled([[word.text for word in content_words(each.text)] for each in situations]),
        "random words": shuffled([[w for w in split_words(each.text) if w.isalnum()] for each in situations]),
    }
    causes = [each.causes for each in situations] * DRAWS
    return {
        name: [np.mean([len(t & set(w[:k])) / len(t) for w, t in zip(words, causes, strict=True)]) for k in (1, 3, 5)]
        for name, words in rankings.items()
    }


def shuffled_contexts(run: str, exchanges: list[Exchange]) -> dict[str, float]:
    model, donors = load_model(Bundle.open(run)), exchanges[1:] + exchanges[:1]
    swapped = [replace(each, context=donor.context) for each, donor in zip(exchanges, donors, strict=True)]
    figures = {}
    for name, turns in {"own_context": exchanges, "another_context": swapped}.items():
        rows = [row for chunk in chunked(turns, 32) for row in model.likelihood(chunk)]
        figures[name] = math.exp(sum(row["subword_nats"] for row in rows) / sum(row["subwords"] for row in rows))
    return figures


def steering(run: str, exchanges: list[Exchange], search: dict[str, Any]) -> dict[str, Any]:
    """One request at a time, as when it is served."""
    model, used, seconds = load_model(Bundle.open(run), search), [], []
    for exchange in exchanges:
        started = time.perf_counter()
        (reply,) = model.reply([exchange.chat()])
        if predicted := [each.label for each in reply.trace.details["next_keywords"]]:
            seconds.append(time.perf_counter() - started)
            used.append(uses_keyword(reply.text, predicted))
    return {"turns_with_a_keyword": len(used), "used_one": np.mean(used), "median_seconds": np.median(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["annotation", "causes", "contexts", "steering"])
    parser.add_argument("run", nargs="?", help="for contexts and steering")
    parser.add_argument("--turns", type=int, default=500)
    options = parser.parse_args()
    exchanges = sample(read_exchanges(CORPUS, "test"), options.turns)
    measures = {
        "annotation": annotation_time,
        "causes": cause_recall,
        "contexts": lambda: shuffled_contexts(options.run, exchanges),
        "steering": lambda: {
            name: steering(options.run, exchanges, search)
            for name, search in {"plain": {"steering_steps": 0}, "steered": {}}.items()
        },
    }
    with torch.no_grad():
        print(json.dumps(measures[options.measure](), indent=2))


if __name__ == "__main__":
    main()

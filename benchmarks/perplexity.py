"""The generator's perplexity on EmpatheticDialogues listener turns, with every finding predicted from the context."""

import argparse
import json
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax
from tqdm import tqdm

from confide.bundle import Bundle
from confide.bundle.prepared import prepared
from confide.corpora import read_exchanges
from confide.generation.int8_model import Int8Model
from confide.generation.prompt import PromptFormat
from confide.models.retnref.adapter import merged_model
from confide.models.retnref.examples import ExampleBuilder
from confide.models.retnref.scoring import Pair, perplexity
from confide.runtime import default_threads
from confide.training.batching import sample


def int8_perplexity(model: Int8Model, pairs: Sequence[Pair]) -> float:
    scores = [
        log_softmax(model.read_prompt(0, prompt + reply[:-1], len(reply)), 1)[range(len(reply)), reply]
        for prompt, reply in tqdm(pairs, desc="Scoring", mininterval=5)
    ]
    return math.exp(-np.concatenate(scores).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--turns", type=int, default=10**6, help="default: all")
    parser.add_argument("--compared", type=int, default=400, help="turns also scored in float32 and in the warm style")
    options = parser.parse_args()
    bundle = Bundle.open(options.bundle)
    folder = prepared(bundle, "generator", "int8")
    model, builder = Int8Model(folder, 1, default_threads()), ExampleBuilder(bundle, PromptFormat(folder))
    exchanges = sample(read_exchanges("empathetic-dialogues", options.split), options.turns)
    pairs = [builder.for_scoring(each, "crowd") for each in tqdm(exchanges, desc="Analysing", mininterval=5)]
    compared = pairs[: options.compared]
    warm = [builder.for_scoring(each, "warm") for each in exchanges[: options.compared]]
    int8, float32 = int8_perplexity(model, compared), perplexity(merged_model(bundle), compared)
    results = {
        "turns": len(pairs),
        "int8": int8_perplexity(model, pairs),
        "compared": {
            "turns": len(compared),
            "int8": int8,
            "float32": float32,
            "int8_cost": int8 / float32 - 1,
            "int8_warm_style": int8_perplexity(model, warm),
        },
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

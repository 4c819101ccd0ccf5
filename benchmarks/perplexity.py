"""The generator's perplexity on EmpatheticDialogues listener turns, with every finding predicted from the context."""

import json
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax
from tqdm import tqdm

from benchmarks.written_cases import parser_for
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


def token_scores(model: Int8Model, pairs: Sequence[Pair]) -> list[np.ndarray]:
    return [
        log_softmax(model.read_prompt(0, prompt + reply[:-1], len(reply)), 1)[range(len(reply)), reply]
        for prompt, reply in tqdm(pairs, desc="Scoring", mininterval=10)
    ]


def perplexity_of(scores: Sequence[np.ndarray]) -> float:
    return math.exp(-np.concatenate(scores).mean())


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--turns", type=int, default=10**6, help="default: all")
    parser.add_argument("--compared", type=int, default=400, help="turns also scored in float32 and in the warm style")
    options = parser.parse_args()
    bundle = Bundle.open(options.bundle)
    folder = prepared(bundle, "generator", "int8")
    model, builder = Int8Model(folder, 1, default_threads()), ExampleBuilder(bundle, PromptFormat(folder))
    exchanges = sample(read_exchanges("empathetic-dialogues", options.split), options.turns)
    pairs = [builder.for_scoring(each, "crowd") for each in exchanges]
    scores, few = token_scores(model, pairs), options.compared
    resamples = np.random.default_rng(0).integers(len(scores), size=(1000, len(scores)))
    interval = np.percentile([perplexity_of([scores[at] for at in each]) for each in resamples], [2.5, 97.5])
    warm = token_scores(model, [builder.for_scoring(each, "warm") for each in exchanges[:few]])
    compared = {
        "turns": len(warm),
        "int8": perplexity_of(scores[:few]),
        "float32": perplexity(merged_model(bundle), pairs[:few]),
        "int8_warm_style": perplexity_of(warm),
    }
    results = {"turns": len(pairs), "int8": perplexity_of(scores), "interval": list(interval), "compared": compared}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

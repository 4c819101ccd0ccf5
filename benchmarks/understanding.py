"""Scores a bundle's encoder and heads on held-out data, as they are served and from the context alone."""

import asyncio
import json
from collections import Counter

import numpy as np

from benchmarks.written_cases import parser_for
from confide.bundle import Bundle
from confide.conversation import Label, Split
from confide.evaluation.ranking import precision_at_1_of_100
from confide.models.encoder.data import Sources
from confide.models.linear import accuracy
from confide.pipeline.turn import users_words
from confide.runtime import default_threads
from confide.training.batching import sample
from confide.understanding.encoder import Encoder
from confide.understanding.heads import Classifier, Head, length_label

BINS = 10


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def empathy_scores(bundle: Bundle, encoder: Encoder, split: Split) -> dict[str, float]:
    examples, classifier = Sources().empathy(split), Classifier(bundle)
    pooled, codes = encoder.run([encoder.inputs.context(each.context) for each in examples], "pooled", "codes")

    async def best_emotions() -> list[Label]:
        said = (users_words(each.context[-4:]) for each in examples)
        return [(await classifier.classify(*both))[0][0] for both in zip(pooled, said, strict=True)]

    emotions, replies = asyncio.run(best_emotions()), [str(each.reply) for each in examples]
    right = np.array([found.label == each.emotion for found, each in zip(emotions, examples, strict=True)])
    lengths = [length_label(len(encoder.inputs.ids(reply))) for reply in replies]
    return {
        "turns": len(examples),
        "emotion_top_1": right.mean(),
        "emotion_calibration_error": calibration_error(np.array([each.probability for each in emotions]), right),
        "p_at_1_of_100": precision_at_1_of_100(codes, encoder.candidates(replies)),
        "length_accuracy": accuracy(Head.load(bundle, "length"), pooled, lengths),
        "length_majority_class": max(Counter(lengths).values()) / len(lengths),
        "gate_open": accuracy(Head.load(bundle, "gate"), pooled, ["open"] * len(examples)),
    }


def topic_accuracy(bundle: Bundle, encoder: Encoder, split: Split) -> float:
    examples = sample(Sources().topic(split), 1000)
    (pooled,) = encoder.run([encoder.inputs.context(each.context) for each in examples], "pooled")
    return accuracy(Head.load(bundle, "topic"), pooled, [str(each.topic) for each in examples])


def main() -> None:
    options = parser_for(__doc__).parse_args()
    bundle = Bundle.open(options.bundle)
    encoder = Encoder(bundle, threads=default_threads())
    topic = {"topic_top_1": topic_accuracy(bundle, encoder, options.split)}
    print(json.dumps(empathy_scores(bundle, encoder, options.split) | topic, indent=2))


if __name__ == "__main__":
    main()

"""Sets how the knowledge search weighs shared words against the poly score, and from where a passage counts."""

import json
from itertools import product
from pathlib import Path

import numpy as np

from confide.corpora import read_exchanges
from confide.corpora.model_written import admits_ignorance
from confide.models.encoder.data import WRITTEN
from confide.models.encoder.task import EncoderTask
from confide.pipeline.turn import question_context, users_words
from confide.retrieval.word_index import WordIndex
from confide.understanding.poly import poly_scores

COVERAGE_WEIGHTS = (0.25, 0.5, 1.0)
FINDING_WORTH = 2  # the generator can still decline a near miss, but cannot make up for a passage that was dropped
THRESHOLDS = np.arange(0, 2, 0.01)


def fit_ranker(task: EncoderTask, folder: Path) -> None:
    """On the written questions, among all of their passages: with an answer its own should win, and else none."""
    exchanges = [each for name in WRITTEN for each in read_exchanges(name, "train") + read_exchanges(name, "valid")]
    asked = [each for each in exchanges if each.reply.knowledge is not None]
    passages = list(dict.fromkeys(each.reply.knowledge for each in asked if each.reply.knowledge))
    contexts, words = [question_context(each.context) for each in asked], WordIndex(passages)
    codes = task.network.encode([task.inputs.context(each) for each in contexts]).codes.cpu().numpy()
    vectors = task.network.encode([task.inputs.candidate(each) for each in passages]).vector.cpu().numpy()
    poly, coverage = np.full((len(asked), len(passages)), -9.0), np.zeros((len(asked), len(passages)))
    for row, context in enumerate(contexts):
        shortlist, coverage_of = words.shortlist(users_words(context))
        poly[row, shortlist], coverage[row, shortlist] = poly_scores(codes[row], vectors[shortlist]), coverage_of
    answerable = np.array([bool(each.reply.knowledge) and not admits_ignorance(each.reply.text) for each in asked])
    own = np.array([passages.index(each.reply.knowledge) if each.reply.knowledge else -1 for each in asked])

    def worth(weight: float, threshold: float) -> float:
        scores = poly + weight * coverage
        found = scores.max(1) >= threshold
        right = (found & (scores.argmax(1) == own))[answerable].mean()
        return float(FINDING_WORTH * right + (~found[~answerable]).mean())

    weight, threshold = max(product(COVERAGE_WEIGHTS, THRESHOLDS), key=lambda pair: worth(*pair))
    (folder / "ranker.json").write_text(json.dumps({"knowledge_threshold": threshold, "coverage_weight": weight}))

"""Adds the words' votes to the emotion head, and calibrates the two together on validation data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from confide.models.encoder.data import Example
from confide.pipeline.turn import users_words
from confide.understanding.heads import Head
from confide.understanding.word_votes import WordVotes, words_of

MAX_WORDS = 8000


def fit_emotion(
    head: Head, training: Sequence[Example], validation: Sequence[Example], pooled: np.ndarray, folder: Path
) -> float:
    """`pooled` is of the validation examples. Returns the accuracy on them."""
    votes = _word_votes(training, head.labels)
    known = [at for at, each in enumerate(validation) if each.emotion in head.labels]
    truth = np.array([head.labels.index(str(validation[at].emotion)) for at in known], int)
    by_words = np.array([votes.logits(users_words(validation[at].context)) for at in known])
    both = np.stack([pooled[known] @ head.weight.T + head.bias, by_words.reshape(-1, len(head.labels))], 2)

    def loss(shares: np.ndarray) -> float:
        """The small penalty keeps a handful of examples from making the shares extreme."""
        return float(-log_softmax(both @ shares, 1)[range(len(truth)), truth].sum() + np.square(shares - 1).sum() / 10)

    shares = minimize(loss, np.ones(2), bounds=[(0.05, 20), (0, 20)]).x
    Head(head.labels, head.weight * shares[0], head.bias * shares[0]).save(folder, "emotion")
    replace(votes, weight=votes.weight * shares[1]).save(folder)
    return float(((both @ shares).argmax(1) == truth).sum() / max(1, len(truth)))


def _word_votes(examples: Sequence[Example], labels: Sequence[str]) -> WordVotes:
    said = {users_words(each.context): labels.index(each.emotion) for each in examples if each.emotion}
    counter = TfidfVectorizer(analyzer=words_of, sublinear_tf=True, max_features=MAX_WORDS)
    targets = np.eye(len(labels))[list(said.values())]
    model = Ridge(alpha=6, solver="lsqr").fit(counter.fit_transform(list(said)), targets)
    rows = {str(word): row for row, word in enumerate(counter.get_feature_names_out())}
    return WordVotes(rows, counter.idf_, model.coef_.reshape(len(labels), -1).T)

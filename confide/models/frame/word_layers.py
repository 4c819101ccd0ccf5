"""The two ends of a word-level model: embeddings from pretrained vectors, and the softmax over words."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from confide.conversation import ConfideError
from confide.generation.decoder import Greedy
from confide.models.frame.vocabulary import MARKERS, Vocabulary
from confide.word_vectors import WordVectors


@torch.no_grad()
def load_word_vectors(embedding: nn.Embedding, vocabulary: Vocabulary, source: str) -> None:
    """Vectors of another width are cut to their principal components. Rows keep a length of about 1."""
    vectors = torch.from_numpy(WordVectors(source).lookup(vocabulary.words)).to(embedding.weight)
    vectors[: len(MARKERS)] = 0
    known = vectors.any(1)
    if known.sum() < 2:
        raise ConfideError(f"{source} has vectors for none of the corpus's words")
    vectors = vectors[known] - vectors[known].mean(0)
    if vectors.shape[1] > embedding.embedding_dim:
        vectors = vectors @ torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -embedding.embedding_dim :]
    embedding.weight[known, : vectors.shape[1]] = vectors / vectors.norm(dim=1).mean()


class WordSoftmax(nn.Module):
    """An exact softmax in two steps: a frequent word or "a rare one", then which rare one.

    Few targets are rare, so training and greedy decoding seldom pay for the second step.
    """

    def __init__(self, vocabulary: Vocabulary, width: int, frequent: int | None, tied: nn.Embedding | None) -> None:
        super().__init__()
        self.frequent = min(frequent or len(vocabulary), len(vocabulary))
        self.sizes = [self.frequent, len(vocabulary) - self.frequent]
        self.weight = tied.weight if tied else nn.Parameter(torch.randn(len(vocabulary), width) * 0.01)
        counts = torch.tensor(vocabulary.counts) + 0.1
        self.bias = nn.Parameter(counts.log())  # starts as the unigram model
        self.rare = nn.Linear(width, 1)
        # With no rare words, that outcome must get no probability.
        nn.init.constant_(
            self.rare.bias, float(np.log(counts[self.frequent :].sum().item())) if self.sizes[1] else -1e4
        )

    def forward(self, hidden: Tensor, greedy: Greedy = None) -> Tensor:
        """Log-probabilities of every word. For a greedy choice, rare words get -inf where none of them can win."""
        weights, biases = self.weight.split(self.sizes), self.bias.split(self.sizes)
        first = self._first_logits(hidden, weights[0], biases[0]).log_softmax(-1)
        scores = functional.pad(first[:, :-1], (0, self.sizes[1]), value=-torch.inf)
        rows = list(range(len(hidden)))
        if greedy is not None:
            allowed = first.cpu().numpy().copy()
            for row, forbidden in zip(allowed, greedy, strict=True):
                row[[word for word in forbidden if word < self.frequent]] = -np.inf
            rows = np.flatnonzero(allowed.argmax(1) == self.frequent).tolist()
        if rows:
            rare = functional.linear(hidden[rows], weights[1], biases[1]).float().log_softmax(-1)
            scores[rows, self.frequent :] = first[rows, -1:] + rare
        return scores

    def nats(self, hidden: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """The loss of each target, given its row of `hidden`."""
        weights, biases = self.weight.split(self.sizes), self.bias.split(self.sizes)
        first = self._first_logits(hidden, weights[0], biases[0])[:, : self.frequent + bool(self.sizes[1])]
        nats = functional.cross_entropy(
            first, targets.clamp_max(self.frequent), reduction="none", label_smoothing=smoothing
        )
        (rare,) = (targets >= self.frequent).nonzero(as_tuple=True)
        logits = functional.linear(hidden[rare], weights[1], biases[1]).float()
        return nats.index_add(
            0, rare, functional.cross_entropy(logits, targets[rare] - self.frequent, reduction="none")
        )

    def _first_logits(self, hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return torch.cat([functional.linear(hidden, weight, bias), self.rare(hidden)], -1).float()

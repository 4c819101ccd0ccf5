"""Contrastive PPLM: nudges the decoder's cache until the reply so far is close to the predicted keywords."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from confide.generation.decoder import Greedy, State, select_rows
from confide.models.emp_rft.layers import joiner
from confide.models.emp_rft.network import Network
from confide.models.emp_rft.settings import SteeredSearch

NEGATIVES, NODES_IN_A_NEGATIVE = 8, 3


class Discriminator(nn.Module):
    def __init__(self, width: int, temperature: float) -> None:
        super().__init__()
        self.replies, self.keywords, self.temperature = joiner(width, 1), joiner(width, 1), temperature

    def forward(self, replies: Tensor, sets: Tensor) -> Tensor:
        """Each reply's loss against its keyword sets (rows, sets, width), of which the first is the true one."""
        cosines = functional.cosine_similarity(self.replies(replies)[:, None], self.keywords(sets), dim=2)
        return -(cosines / self.temperature).float().log_softmax(1)[:, 0]


def keyword_sets(nodes: Tensor, wanted: Sequence[bool], rng: random.Random) -> Tensor | None:
    """The sum of the wanted nodes, then sums of others drawn at random. None unless there are both kinds."""
    chosen, others = ([at for at, each in enumerate(wanted) if each == kind] for kind in (True, False))
    if not (chosen and others):
        return None
    negatives = [rng.sample(others, min(NODES_IN_A_NEGATIVE, len(others))) for _ in range(NEGATIVES)]
    return torch.stack([nodes[each].sum(0) for each in (chosen, *negatives)])


class Steering:
    """Its part of the state: `sets`, `first_pieces` of the keywords, who is still `steered`, and the `hidden_sum`."""

    def __init__(self, network: Network, discriminator: Discriminator | None, search: SteeredSearch) -> None:
        self._network, self._discriminator, self._search = network, discriminator, search

    def step(self, state: State, newest: Tensor, _greedy: Greedy) -> Tensor:
        bart, before = self._network.bart, dict(state)
        hidden = self._network.advance(state, bart.embedding(newest[:, None]))[:, 0]
        scores = bart.log_probabilities(hidden)
        if "steered" in state:
            state["hidden_sum"] = state["hidden_sum"] + hidden
            # Once a reply has a keyword, more steering only makes it say that word again.
            state["steered"] = state["steered"] & (state["first_pieces"] != newest[:, None]).all(1)
            if len(rows := state["steered"].nonzero()[:, 0]):
                with torch.inference_mode(False):
                    rows = rows.clone()  # a tensor from inference mode can have no part in a gradient
                    steered = self._steered(select_rows(before, rows), newest[rows], scores[rows])
                share = self._search.steered_share
                scores[rows] = (share * steered + (1 - share) * scores[rows]).log_softmax(1)
        return scores

    def _steered(self, state: State, newest: Tensor, plain: Tensor) -> Tensor:
        assert self._discriminator
        network, search = self._network, self._search
        embedded = network.bart.embedding(newest[:, None])
        past = {name: cache.requires_grad_() for name, cache in state["past"].items()}
        for _ in range(search.steering_steps):
            with torch.enable_grad():
                trial = state | {"past": past}
                hidden = network.advance(trial, embedded)
                scores = network.bart.log_probabilities(hidden)
                ahead = network.advance(trial, scores.exp() @ network.bart.embedding.weight)
                mean = (state["hidden_sum"] + (hidden + ahead)[:, 0]) / (past["0"].shape[3] + 1)
                drift = (scores[:, 0].exp() * (scores[:, 0] - plain)).sum(1)
                loss = self._discriminator(mean, state["sets"]) + search.kl_weight * drift
                gradients = torch.autograd.grad(loss.sum(), list(past.values()))
            for cache, gradient in zip(past.values(), gradients, strict=True):
                lengths = torch.linalg.vector_norm(gradient, dim=(1, 2, 3, 4), keepdim=True).clamp_min(1e-12)
                cache.data -= search.step_size * gradient / lengths**search.gamma
        with torch.no_grad():
            return network.bart.log_probabilities(network.advance(state | {"past": past}, embedded)[:, 0])

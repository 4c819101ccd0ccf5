"""The torch decoder: greedy, sampling, beam search and diverse beam search, under the engines' rules."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from confide.generation.engine import Request
from confide.generation.sampling import choose
from confide.generation.search import Search, ranking_score

# What a model carries from step to step: tensors with one row for each reply, or further states.
State = dict[str, Any]
# Each row's forbidden tokens, given when only its best other token will be used. A model may then skip work.
Greedy = Sequence[Sequence[int]] | None
# Takes each row's newest token, updates the state, and returns the next token's log-probabilities.
Step = Callable[[State, Tensor, Greedy], Tensor]


@dataclass(frozen=True, slots=True)
class _Hypothesis:
    tokens: tuple[int, ...] = ()
    score: float = 0.0  # the model's log-probability, without any diversity penalty
    group: int = 0
    parent: int = 0  # the row that it grew from


class _Sampler:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.live = [_Hypothesis()]
        self.finished: list[_Hypothesis] = []
        self._rng = np.random.default_rng(request.sampling.seed)

    def extend(self, scores: np.ndarray) -> None:
        """Takes one row of next-token log-probabilities for each live hypothesis."""
        grown, self.live = self._grow(scores), []
        for each in grown:
            ended = (
                each.tokens[-1] == self.request.rules.stop_id or len(each.tokens) >= self.request.sampling.max_tokens
            )
            (self.finished if ended else self.live).append(each)

    def _grow(self, scores: np.ndarray) -> list[_Hypothesis]:
        return [_Hypothesis((*self.live[0].tokens, choose(scores[0], self.request.sampling, self._rng)))]

    def best(self) -> list[int]:
        best = max(self.finished, key=lambda each: ranking_score(each.score, len(each.tokens)))
        return [token for token in best.tokens if token != self.request.rules.stop_id]


class _Beams(_Sampler):
    """Vijayakumar et al., 2016. A finished hypothesis keeps its place, so its group narrows by one."""

    def __init__(self, request: Request, search: Search) -> None:
        super().__init__(request)
        self._search = search
        self.live = [_Hypothesis(group=group) for group in range(search.groups)]

    def _grow(self, scores: np.ndarray) -> list[_Hypothesis]:
        # Earlier groups have chosen fewer tokens than there are beams, so this shortlist is enough.
        values, tokens = torch.from_numpy(scores).topk(min(self._search.beams, scores.shape[1]))
        candidates = [
            _Hypothesis((*parent.tokens, token), parent.score + value, parent.group, row)
            for row, parent in enumerate(self.live)
            for value, token in zip(values[row].tolist(), tokens[row].tolist(), strict=True)
            if value > -np.inf
        ]
        grown: list[_Hypothesis] = []
        chosen: Counter[int] = Counter()
        for group in range(self._search.groups):
            width = self._search.beams // self._search.groups - sum(each.group == group for each in self.finished)
            own = [each for each in candidates if each.group == group]
            own.sort(key=lambda each: self._search.diversity * chosen[each.tokens[-1]] - each.score)
            grown += own[:width]
            chosen.update(each.tokens[-1] for each in own[:width])
        return grown


@torch.inference_mode()
def decode(step: Step, state: State, start: Tensor, requests: Sequence[Request], search: Search) -> list[list[int]]:
    """The tokens of each reply, without the stop token. A request with a temperature is sampled."""
    greedy = search.beams == 1 and all(each.sampling.greedy for each in requests)
    searches = [
        _Beams(each, search) if search.beams > 1 and each.sampling.greedy else _Sampler(each) for each in requests
    ]
    rows = [row for row, each in enumerate(searches) for _ in each.live]
    newest, row_count = start[rows], len(requests)
    while rows:
        if rows != list(range(row_count)):
            state = select_rows(state, torch.tensor(rows, device=start.device))
        forbidden = [
            each.request.rules.forbidden(each.request.prompt, hypothesis.tokens)
            for each in searches
            for hypothesis in each.live
        ]
        scores = step(state, newest, forbidden if greedy else None).float().cpu().numpy()
        for row, tokens in zip(scores, forbidden, strict=True):
            row[tokens] = -np.inf
        rows, row_count = [], 0
        for each in filter(lambda each: each.live, searches):
            own = scores[row_count : row_count + len(each.live)]
            each.extend(own)
            rows += [row_count + hypothesis.parent for hypothesis in each.live]
            row_count += len(own)
        newest = start.new_tensor([hypothesis.tokens[-1] for each in searches for hypothesis in each.live])
    return [each.best() for each in searches]


def map_state(change: Callable[[Tensor], Tensor], state: State) -> State:
    return {name: map_state(change, part) if isinstance(part, dict) else change(part) for name, part in state.items()}


def select_rows(state: State, rows: Tensor) -> State:
    return map_state(lambda tensor: tensor.index_select(0, rows), state)

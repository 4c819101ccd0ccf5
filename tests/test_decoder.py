"""The torch decoder on a bigram model, whose best sequences can be found by trying them all."""

from itertools import pairwise, product

import pytest
import torch

from confide.conversation import Sampling
from confide.generation.decoder import decode
from confide.generation.engine import Request
from confide.generation.rules import Rules
from confide.generation.search import LENGTH_PENALTY, Search

STOP, WORDS, LONGEST = 0, 4, 4


def bigrams(seed):
    return (2 * torch.randn(WORDS, WORDS, generator=torch.Generator().manual_seed(seed))).log_softmax(1)


def run(tables, search, steps=None, **sampling):
    def step(state, newest, greedy):
        if steps is not None:
            steps.append(newest.tolist())
        return state["tables"][range(len(newest)), newest].clone()

    request = Request([], Rules(STOP, 2, block_ngrams=False), Sampling(LONGEST, **sampling))
    start = torch.ones(len(tables), dtype=torch.long)
    return decode(step, {"tables": torch.stack(tables)}, start, [request] * len(tables), search)


def test_a_wide_beam_finds_the_best_sequence_for_each_request():
    def best(table):
        words = [each for size in range(2, LONGEST + 1) for each in product(range(1, WORDS), repeat=size)]
        ended = [each if len(each) == LONGEST else (*each, STOP) for each in words]
        scores = [
            sum(table[pair] for pair in pairwise((1, *each))) / ((1 + len(each)) / 6) ** LENGTH_PENALTY
            for each in ended
        ]
        return list(words[torch.stack(scores).argmax()])

    tables = [bigrams(seed) for seed in range(8)]
    assert run(tables, Search(beams=64)) == list(map(best, tables)) != run(tables, Search())


def test_with_one_group_the_diversity_penalty_does_nothing():
    tables = [bigrams(seed) for seed in range(8)]
    assert run(tables, Search(beams=3, diversity=50)) == run(tables, Search(beams=3, diversity=0))


@pytest.mark.parametrize(("diversity", "first_words"), [(0, 1), (50, 3)])
def test_the_penalty_drives_groups_apart(diversity, first_words):
    steps = []
    run([bigrams(0)], Search(beams=3, groups=3, diversity=diversity), steps)
    assert len(set(steps[1])) == first_words


def test_a_seed_repeats_a_sample_and_other_seeds_vary():
    samples = [run([bigrams(0)], Search(beams=2), temperature=2.0, seed=seed)[0] for seed in [0, *range(8)]]
    assert samples[0] == samples[1] and len(set(map(tuple, samples))) > 2

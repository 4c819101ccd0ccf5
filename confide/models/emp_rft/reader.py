"""One pass of the graph's encoder gives an utterance's emotion, and a vector and a cause score for each word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import rel_entr

from confide.bundle import Bundle
from confide.conversation import Message
from confide.hub import load_tokenizer
from confide.models.emp_rft.content_words import Word, content_words, covered_pieces
from confide.models.encoder.network import EncoderNetwork, pool
from confide.training.loop import best_device
from confide.understanding.heads import Head
from confide.understanding.inputs import InputBuilder, Tokens, padded_chunks

MAX_CHARACTERS = 400  # of an utterance; the newest are kept
CHUNK_SIZE = 32


class Reading(NamedTuple):
    emotions: np.ndarray  # the probability of each
    words: list[Word]  # scored by how far the emotions move without them, as a KL divergence
    vectors: np.ndarray  # one for each word


class Reader:
    def __init__(self, bundle: Bundle) -> None:
        base = bundle.base("encoder").folder()
        self._transformer = EncoderNetwork.of(bundle).transformer.to(best_device())
        self._inputs, self._tokenizer = InputBuilder(base), load_tokenizer(base)
        self._head = Head.load(bundle, "emotion")
        self.emotions = self._head.labels

    @torch.inference_mode()
    def read(self, texts: Sequence[str]) -> list[Reading]:
        inputs = [self._inputs.context([Message("user", text)]) for text in texts]
        readings = {}
        for positions, arrays in padded_chunks(inputs, CHUNK_SIZE):
            ids, present = (torch.from_numpy(arrays[name]).to(best_device()) for name in ("ids", "present"))
            states = self._transformer(input_ids=ids, attention_mask=present).last_hidden_state.cpu().numpy()
            for at, own in zip(positions, states, strict=True):
                readings[at] = self._reading(texts[at], inputs[at], own[: len(inputs[at].ids)])
        return [readings[at] for at in range(len(texts))]

    def _reading(self, text: str, tokens: Tokens, states: np.ndarray) -> Reading:
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        words = content_words(text)
        covered = covered_pieces(words, offsets[len(offsets) - (len(states) - 2) :])
        words = [word for word, pieces in zip(words, covered, strict=True) if pieces.any()]
        covered = covered[covered.any(1)]
        sums, counts = covered @ states[1:-1], covered.sum(1, keepdims=True)
        # A word is occluded where the states are averaged. Encoding the text again without it costs a pass a word.
        whole = states.sum(0, keepdims=True)
        means = torch.from_numpy(np.concatenate([whole / len(states), (whole - sums) / (len(states) - counts)]))
        sizes = torch.tensor(tokens.sizes).expand(len(means), -1)
        probabilities = self._head.probabilities(pool(means, means, sizes).numpy())
        moves = rel_entr(probabilities[:1], probabilities[1:]).sum(1).clip(0).tolist()
        # The name of a feeling shows it, but is not its cause.
        scored = [w._replace(score=move * (w.text not in self.emotions)) for w, move in zip(words, moves, strict=True)]
        return Reading(probabilities[0], scored, sums / counts)

"""Emp-RFT's encoder side: from annotated contexts to the decoder's state and the next emotion and keywords."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from confide.generation.decoder import State
from confide.models.emp_rft.bart import Bart
from confide.models.emp_rft.contexts import Context, Utterance
from confide.models.emp_rft.layers import KeywordGraph, TransitionRecogniser, joiner, keyword_edges
from confide.models.emp_rft.settings import EmpRftSettings
from confide.training.batching import chunked

TURNS_AT_ONCE = 8  # of similar length; a CPU pays for every padded token
NODE_SCALE = 0.3  # about the spread of BART's encoder states


class Encoded(NamedTuple):
    state: State
    emotion_logits: Tensor | None
    keyword_logits: Tensor | None  # for each appended node
    nodes: Tensor | None  # the appended nodes' vectors


class Network(nn.Module):
    tail_vectors: Tensor

    def __init__(self, settings: EmpRftSettings, shape: dict[str, Any], emotions: int, tails: Sequence[str]) -> None:
        super().__init__()
        self.settings, self.tail_rows = settings, {tail: row for row, tail in enumerate(tails)}
        self.bart = Bart(shape, settings.dropout)
        width = self.bart.config.d_model
        # These start at zero, so that BART first reads what it was trained on.
        self.roles, self.recency = (nn.Parameter(torch.zeros(rows, width)) for rows in (2, settings.context_turns))
        self.emotion_embedding = nn.Parameter(torch.zeros(emotions, width))
        self.transitions = TransitionRecogniser(width, emotions) if settings.has("ftr") else None
        self.graph = KeywordGraph(width, settings.graph_layers) if settings.has("fck") else None
        self.fusion = joiner(width, 2) if settings.has("fck") else None
        self.next_emotion = nn.Linear(width, emotions) if settings.has("nekd") else None
        self.next_keywords = nn.Linear(2 * width, 1) if settings.has("nekd") else None
        self.register_buffer("tail_vectors", torch.zeros(len(tails), width))

    @torch.no_grad()
    def encode_tails(self, pieces: Sequence[list[int]]) -> None:
        """A tail's vector is the untrained decoder's state as it writes that word back, less the mean of all."""
        config, vectors = self.bart.config, []
        for chunk in chunked(pieces, 128):
            ids, present = self.padded([[config.bos_token_id, *each, config.eos_token_id] for each in chunk])
            memory = self.bart.word_encoder(inputs_embeds=self.bart.embedding(ids), attention_mask=present)[0]
            read = self.bart.embedding(functional.pad(ids[:, :1], (1, 0), value=config.decoder_start_token_id))
            vectors.append(self.bart.advance(self.bart.start(memory, present), read)[:, 1])
        if vectors:
            centred = (joined := torch.cat(vectors)) - joined.mean(0)
            self.tail_vectors.copy_(NODE_SCALE * functional.layer_norm(centred, centred.shape[1:]))

    def forward(self, contexts: Sequence[Context]) -> Encoded:
        turns = [turn for context in contexts for turn in context.turns]
        counts = [len(context.turns) for context in contexts]

        def by_context(rows: Tensor) -> Tensor:
            return pad_sequence(list(rows.split(counts)), batch_first=True)

        emotions = self.roles.new_tensor([turn.annotation.emotions for turn in turns])
        words = self._read_words(turns, emotions)
        pieces = self._stacked([turn.pieces for turn in turns])
        keywords = by_context(pieces @ pad_sequence(words, batch_first=True))
        has_keyword = by_context(pieces.any(2))
        meanings = by_context(torch.stack([each[0] for each in words]))
        has_turn = by_context(has_keyword.new_ones(len(turns)))
        if self.transitions:
            meanings, keywords = self.transitions(meanings, by_context(emotions), keywords, has_keyword)
        recency = self.recency[: max(counts)]
        summaries = self.bart.utterance_encoder(inputs_embeds=meanings + recency, attention_mask=has_turn)[0]
        nodes = emotion_logits = keyword_logits = None
        if self.graph and self.fusion:
            keywords, nodes = self._relate(self.graph, keywords + recency[:, None], has_keyword, contexts)
            summaries = self.fusion(torch.cat([summaries, (keywords * has_keyword[..., None]).sum(2)], 2))
        shift = summaries.new_zeros(len(contexts), summaries.shape[2])
        if self.next_emotion and self.next_keywords and nodes is not None:
            gist = summaries.masked_fill(~has_turn[..., None], -1e4).amax(1)
            emotion_logits = self.next_emotion(gist).float()
            # Predicted in training too. Detached, so that the words' loss leaves the prediction a calibrated one.
            shift = emotion_logits.detach().softmax(1) @ self.emotion_embedding
            keyword_logits = self.next_keywords(torch.cat([nodes, gist[:, None].expand_as(nodes)], 2))[..., 0].float()
            if self.settings.pair_prior:
                shares = self._stacked([np.array([list(each.tails.values())], np.float32) for each in contexts])
                keyword_logits = keyword_logits + shares[:, 0].logit(1e-5)
        state = self.bart.start(*self._memory(summaries, words, counts)) | {"shift": shift}
        return Encoded(state, emotion_logits, keyword_logits, nodes)

    def advance(self, state: State, embedded: Tensor) -> Tensor:
        return self.bart.advance(state, embedded + state["shift"][:, None])

    def padded(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The ids, and which of them are not padding."""
        ids = self._stacked([np.array([row], np.int64) + 1 for row in rows])[:, 0]
        return (ids - 1).clamp_min(0), ids > 0

    def _read_words(self, turns: Sequence[Utterance], emotions: Tensor) -> list[Tensor]:
        """Each turn is read by itself."""
        extras = self.roles[[int(turn.annotation.listener) for turn in turns]] + emotions @ self.emotion_embedding
        states: dict[int, Tensor] = {}
        order = sorted(range(len(turns)), key=lambda at: len(turns[at].ids))
        for chunk in chunked(order, len(turns) if extras.is_cuda else TURNS_AT_ONCE):
            ids, present = self.padded([turns[at].ids for at in chunk])
            embedded = self.bart.embedding(ids) + extras[chunk, None]
            encoded = self.bart.word_encoder(inputs_embeds=embedded, attention_mask=present)[0]
            states |= {at: own[: len(turns[at].ids)] for at, own in zip(chunk, encoded, strict=True)}
        return [states[at] for at in range(len(turns))]

    def _relate(
        self, graph: KeywordGraph, keywords: Tensor, present: Tensor, contexts: Sequence[Context]
    ) -> tuple[Tensor, Tensor]:
        rows, _ = self.padded([[self.tail_rows[tail] for tail in each.tails] for each in contexts])
        appended = functional.pad(self.tail_vectors, (0, 0, 0, 1))[rows] + self.recency[0]  # there may be no tails
        links = self._stacked([each.links for each in contexts])
        edges = keyword_edges(present, functional.pad(links, (0, present.shape[2] - links.shape[2])))
        nodes = graph(torch.cat([keywords.flatten(1, 2), appended], 1), edges)
        return nodes[:, : -rows.shape[1]].unflatten(1, present.shape[1:]), nodes[:, -rows.shape[1] :]

    def _memory(self, summaries: Tensor, words: list[Tensor], counts: list[int]) -> tuple[Tensor, Tensor]:
        rows, unread = [], iter(words)
        for own, count in zip(summaries, counts, strict=True):
            turns = [next(unread) + self.recency[turn] for turn in range(count)]
            rows.append(torch.cat([own[:count], *(turns if self.settings.attend_to_words else ())]))
        return pad_sequence(rows, batch_first=True), self.padded([[0] * len(row) for row in rows])[1]

    def _stacked(self, tables: Sequence[np.ndarray]) -> Tensor:
        """Padded with zeros to one shape, which has at least one row and one column."""
        stack = np.zeros((len(tables), *np.max([(1, 1), *(each.shape for each in tables)], 0)), tables[0].dtype)
        for place, table in zip(stack, tables, strict=True):
            place[: table.shape[0], : table.shape[1]] = table
        return torch.from_numpy(stack).to(self.roles.device)

"""Bi-encoder retrieval: the graph's encoder with its codes averaged into one vector, over a pool of replies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from confide.bundle import Bundle
from confide.config import Names
from confide.conversation import Chat, ConfideError, Conversation, Exchange, Finish, Message, Reply, Retrieved, Trace
from confide.corpora import read_corpus
from confide.evaluation.ranking import precision_at_1_of_100
from confide.models.baselines.prepend import CLASSIFIER_PARTS, Labeller, Prepend
from confide.models.encoder.network import EncoderNetwork
from confide.models.encoder.task import SCORE_SCALE
from confide.models.frame.base import DialogueModel, ModelSettings
from confide.training.batching import chunked, sample
from confide.training.loop import Schedule
from confide.understanding.inputs import InputBuilder, Tokens
from confide.words import split_words

RETURNED = 3


class RetrievalSettings(ModelSettings):
    pools: Names = []  # the corpora whose training replies are the candidates; by default the one trained on
    pool_size: int | None = Field(8000, ge=1)
    pool_words: int = Field(20, ge=1)  # the longest candidate
    prepend: Prepend = Prepend()
    validation_examples: int = Field(500, ge=1)
    schedule: Schedule = Schedule(steps=60, learning_rate=5e-5, validations=2)


class Retrieval(DialogueModel):
    Settings: ClassVar[Any] = RetrievalSettings
    presets = {
        "tiny": {"pool_size": 50, "validation_examples": 20, "batch_size": 4, "schedule": {"steps": 2}},
        "paper": {
            "pool_size": None,
            "batch_size": 256,
            "validation_examples": 10_000,
            "schedule": {"steps": 1600, "learning_rate": 1e-5, "optimizer": "adamax", "validations": 10},
        },
    }

    @classmethod
    def survey(cls, settings: Any, conversations: Sequence[Conversation], bundle: Bundle) -> dict[str, Any]:
        sources = [read_corpus(name, "train") for name in settings.pools] or [tuple(conversations)]
        texts = {turn.reply.text: None for source in sources for each in source for turn in each.exchanges()}
        pool = [text for text in texts if 0 < len(split_words(text)) <= settings.pool_words]
        if not pool:
            raise ConfideError(f"the pool is empty: no reply has {settings.pool_words} words or fewer")
        return {"pool": sample(pool, settings.pool_size or len(pool))}

    def build(self) -> None:
        self.network = EncoderNetwork.of(self.bundle)
        self.inputs = InputBuilder(self.bundle.base("encoder").folder())
        self.labeller = Labeller(self.bundle, self.settings.prepend) if self.settings.prepend.label else None
        self.pool: list[str] = self.tables["pool"]
        self.pool_vectors = torch.nn.Buffer(torch.zeros(len(self.pool), self.network.code_queries.shape[1]))
        self._ranked_before: dict[str, Tensor] = {}

    def borrowed_parts(self) -> list[str]:
        return CLASSIFIER_PARTS

    def corpora(self) -> list[str]:
        return [self.settings.corpus, *self.settings.pools]

    def after_training(self) -> None:
        chunks = tqdm(chunked(self.pool, 256), desc="Indexing the pool", unit="batch")
        self.pool_vectors.copy_(torch.cat([self._candidates(chunk) for chunk in chunks]))

    def losses(self, batch: Sequence[Exchange], progress: float) -> dict[str, Tensor]:
        # A reply that occurs twice is one candidate, or it would be its own negative.
        replies = list(dict.fromkeys(each.reply.text for each in batch))
        gold = torch.tensor([replies.index(each.reply.text) for each in batch], device=self.device)
        scores = self._contexts([each.context for each in batch]) @ self._candidates(replies).T
        return {"rank": functional.cross_entropy(SCORE_SCALE * scores, gold)}

    def validate(self, exchanges: Sequence[Exchange]) -> dict[str, float]:
        contexts = self._contexts([each.context for each in exchanges])
        replies = self._candidates([each.reply.text for each in exchanges])
        loss = functional.cross_entropy(SCORE_SCALE * contexts @ replies.T, torch.arange(len(replies)).to(self.device))
        precision = precision_at_1_of_100(contexts[:, None].cpu().numpy(), replies.cpu().numpy())
        return {"loss": loss.item(), "p_at_1_of_100": precision}

    def reply(self, chats: Sequence[Chat]) -> list[Reply]:
        contexts = [chat.messages for chat in chats]
        scores, best = (self._contexts(contexts) @ self.pool_vectors.T).topk(min(RETURNED, len(self.pool)))
        traces = [Trace()] * len(chats)
        if self.labeller:
            traces = [self.labeller.trace(labels) for labels in self.labeller.labels(contexts)]
        replies = []
        for trace, values, positions in zip(traces, scores.tolist(), best.tolist(), strict=True):
            pairs = zip(positions, values, strict=True)
            found = tuple(Retrieved(str(at), self.pool[at], round(value, 4)) for at, value in pairs)
            replies.append(Reply(found[0].text, replace(trace, retrieved=found), Finish("stop")))
        return replies

    def rank(self, chat: Chat, candidates: Sequence[str]) -> Sequence[float]:
        if new := [text for text in candidates if text not in self._ranked_before]:
            self._ranked_before.update(zip(new, self._candidates(new), strict=True))
        vectors = torch.stack([self._ranked_before[text] for text in candidates])
        return (vectors @ self._contexts([chat.messages])[0]).tolist()

    def _contexts(self, contexts: Sequence[Sequence[Message]]) -> Tensor:
        inputs = self._labelled([self.inputs.context(each) for each in contexts], contexts)
        return functional.normalize(self.network.encode(inputs).codes.mean(1), dim=1)

    def _candidates(self, texts: Sequence[str]) -> Tensor:
        """As in the paper, a candidate is classified by itself and gets its own labels."""
        inputs = [self.inputs.candidate(text) for text in texts]
        return self.network.encode(self._labelled(inputs, [[Message("user", text)] for text in texts])).vector

    def _labelled(self, inputs: list[Tokens], contexts: Sequence[Sequence[Message]]) -> list[Tokens]:
        if not self.labeller:
            return inputs
        prefixes = [self.inputs.ids(self.labeller.prefix(labels)) for labels in self.labeller.labels(contexts)]
        return [
            replace(each, ids=[each.ids[0], *prefix, *each.ids[1:]], newest=each.newest + len(prefix))
            for each, prefix in zip(inputs, prefixes, strict=True)
        ]

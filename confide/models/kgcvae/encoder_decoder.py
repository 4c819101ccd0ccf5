"""The hierarchical encoder-decoder: the baseline, and the body that the latent variable is added to."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from confide.bundle import Bundle
from confide.conversation import Chat, Conversation, Exchange
from confide.generation.decoder import State
from confide.generation.prompt import MAX_CHARACTERS
from confide.generation.search import Search
from confide.models.frame.vocabulary import END, PAD
from confide.models.frame.word_model import TINY, WordModel, WordSettings
from confide.models.kgcvae.recurrent import Recurrent
from confide.training.batching import chunked, shuffled_batches
from confide.training.loop import Schedule

TOPIC_WIDTH = 30
TOPIC_DROPOUT = 0.1  # a served conversation names no topic, so the model must also learn to do without
PAPER: dict[str, Any] = {
    "utterance_width": 300,
    "context_width": 600,
    "frequent_words": None,
    "embedding_rate": 1.0,
    "dropout": 0.0,
    "batch_size": 30,
    "neighbours": 1,
    "validation_examples": 10_000,
    "schedule": {
        "steps": 180_000,
        "learning_rate": 1e-3,
        "warmup": 1e-6,
        "decay": "none",
        "weight_decay": 0.0,
        "clip": 5,
        "validations": 60,
    },
}


class EncoderDecoderSettings(WordSettings):
    corpus: str = "switchboard"
    width: int = Field(200, ge=2)
    vocabulary: int = Field(10_000, ge=1)
    frequent_words: int | None = Field(800, ge=8)
    utterance_width: int = Field(160, ge=1)  # in each direction
    context_width: int = Field(256, ge=1)
    decoder_width: int = Field(400, ge=1)
    context_turns: int = Field(9, ge=1)
    reply_words: int = Field(40, ge=1)  # also of each utterance of the context
    dropout: float = Field(0.15, ge=0, lt=1)
    word_drop: float = Field(0.0, ge=0, le=1)  # the chance that the decoder reads zeros for a word
    batch_size: int = Field(48, ge=1)
    neighbours: int = Field(8, ge=1)  # consecutive replies in a batch, whose contexts are then encoded once
    search: Search = Search(block_ngrams=False)
    schedule: Schedule = Schedule(
        steps=13_500, learning_rate=2e-3, warmup=0.02, weight_decay=0.05, clip=50, validations=18
    )


class EncoderDecoder(WordModel):
    Settings: ClassVar[Any] = EncoderDecoderSettings
    presets = {"tiny": TINY | {"utterance_width": 16, "context_width": 16, "decoder_width": 32}, "paper": PAPER}

    @classmethod
    def survey(cls, settings: Any, conversations: Sequence[Conversation], bundle: Bundle) -> dict[str, Any]:
        topics = {each.topic for each in conversations if each.topic}
        return super().survey(settings, conversations, bundle) | {"topics": sorted(topics)}

    def build(self) -> None:
        settings = self.settings
        self.topics = {topic: position for position, topic in enumerate(self.tables["topics"], 1)}
        self.topic_embedding = nn.Embedding(len(self.topics) + 1, TOPIC_WIDTH)
        nn.init.normal_(self.topic_embedding.weight, std=0.1)
        self.forwards, self.backwards = (Recurrent(settings.width, settings.utterance_width) for _ in range(2))
        self.context = Recurrent(2 * settings.utterance_width + 2, settings.context_width)
        self.condition_width = TOPIC_WIDTH + settings.context_width
        self.dropout = nn.Dropout(settings.dropout)
        self.output = self.make_output(settings.decoder_width)
        self.build_decoder()

    def build_decoder(self, latent_width: int = 0, act_width: int = 0) -> None:
        self.initial = nn.Linear(self.condition_width + latent_width + act_width, self.settings.decoder_width)
        self.decoder = Recurrent(self.settings.width + act_width, self.settings.decoder_width)

    def controls(self) -> dict[str, list[str]]:
        return {"topic": list(self.topics)} if self.topics else {}

    def chat_for(self, exchange: Exchange) -> Chat:
        """Switchboard's callers were given their topic. Elsewhere it is a label, which only training may see."""
        topic = (
            exchange.conversation.topic if self.training or self.settings.corpus in ("switchboard", "swda") else None
        )
        return replace(exchange.chat(), controls={"topic": topic} if topic and topic in self.topics else {})

    def batches(self, exchanges: Sequence[Exchange], rng: random.Random) -> Iterator[list[Exchange]]:
        # The two sides of a call have ids that differ only after the slash.
        in_order = sorted(exchanges, key=lambda each: (each.conversation.id.partition("/")[0], len(each.context)))
        runs = chunked(in_order, self.settings.neighbours)
        for batch in shuffled_batches(runs, max(1, self.settings.batch_size // self.settings.neighbours), rng):
            yield list(chain(*batch))

    def read_utterances(self, texts: Sequence[str]) -> Tensor:
        distinct = {text: position for position, text in enumerate(dict.fromkeys(texts))}
        rows = [[*self.vocabulary.ids(text[:MAX_CHARACTERS])[: self.settings.reply_words], END] for text in distinct]
        lengths = [len(row) for row in rows]
        ends = [
            reader.last(self._embed(self.padded([row[::direction] for row in rows])), lengths)
            for reader, direction in ((self.forwards, 1), (self.backwards, -1))
        ]
        return torch.cat(ends, 1)[[distinct[text] for text in texts]]

    def read_chats(self, chats: Sequence[Chat], replies: Sequence[str] = ()) -> tuple[Tensor, Tensor]:
        """The condition c of each chat, and the encoding of each of `replies`."""
        contexts = [chat.messages[-self.settings.context_turns :] for chat in chats]
        said, lengths = list(chain(*contexts)), [len(context) for context in contexts]
        encoded = self.read_utterances([*(message.text for message in said), *replies])
        floors = encoded.new_tensor([[message.role == "assistant", message.role == "user"] for message in said])
        turns = torch.cat([self.dropout(encoded[: len(said)]), floors], 1).split(lengths)
        history = self.context.last(nn.utils.rnn.pad_sequence(list(turns), batch_first=True), lengths)
        topics = torch.tensor([self.topics.get(chat.controls.get("topic"), 0) for chat in chats])
        if self.training:
            topics[torch.rand(len(topics)) < TOPIC_DROPOUT] = 0
        return torch.cat([self.topic_embedding(topics.to(self.device)), history], 1), encoded[len(said) :]

    def encode(self, chats: Sequence[Chat]) -> State:
        return {"hidden": self.initial(self.read_chats(chats)[0])}

    def advance(self, state: State, ids: Tensor) -> Tensor:
        inputs = self._embed(ids)
        if self.training and self.settings.word_drop:
            inputs = inputs * (torch.rand(*ids.shape, 1, device=ids.device) >= self.settings.word_drop)
        if "act" in state:
            inputs = torch.cat([inputs, state["act"][:, None].expand(-1, ids.shape[1], -1)], 2)
        hidden, state["hidden"] = self.decoder(inputs, (ids != PAD).sum(1).tolist(), state["hidden"])
        dropped: Tensor = self.dropout(hidden)
        return dropped

    def _embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.embedding(ids) * self.settings.width**0.5 / 2
        return embedded

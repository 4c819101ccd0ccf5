"""The Transformer encoder-decoder: MoEL's baselines TRS and Multi-TRS, and the generator of Rashkin et al."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from confide.bundle import Bundle
from confide.conversation import Chat, ConfideError, Conversation, Exchange, Reply, Trace
from confide.generation.decoder import State
from confide.generation.search import Search
from confide.models.baselines.prepend import CLASSIFIER_PARTS, Labeller, Prepend
from confide.models.frame.base import ranked
from confide.models.frame.vocabulary import PAD, START
from confide.models.frame.word_model import TINY, WordModel, WordSettings
from confide.models.transformer_layers import DecoderLayer, EncoderLayer, LayerShape, norm, sinusoids
from confide.training.batching import chunked
from confide.training.loop import Schedule

QUERY, SPEAKER, LISTENER = range(3)
TINY_TRANSFORMER = TINY | {"layer": {"heads": 2, "attention": 16, "filters": 14}}
# Lin et al., 2019. Their rate, d^-0.5 min(t^-0.5, t 8000^-1.5), peaks at step 8,000.
MOEL_PAPER: dict[str, Any] = {
    "layer": LayerShape().model_dump(),
    "tied": False,
    "embedding_rate": 1.0,
    "frequent_words": None,
    "dropout": 0.0,
    "label_smoothing": 0.1,
    "batch_size": 16,
    "validation_examples": 10_000,
    "search": {"beams": 5, "block_ngrams": False},
    "schedule": {
        "steps": 24_000,
        "learning_rate": 6.45e-4,
        "warmup": 1 / 3,
        "decay": "inverse_sqrt",
        "weight_decay": 0.0,
        "clip": None,
        "validations": 12,
    },
}
PAPER_EMOTION_WEIGHT = 1 / 16  # the reference code sums the words' loss over a batch, and averages the emotion's


class TrsSettings(WordSettings):
    layer: LayerShape = LayerShape()
    encoder_layers: int = Field(2, ge=1)
    decoder_layers: int = Field(2, ge=1)
    tied: bool = True  # the output layer shares the embeddings' weights
    dropout: float = Field(0.1, ge=0, lt=1)
    prepend: Prepend = Prepend()
    schedule: Schedule = Schedule(steps=1200, learning_rate=3e-3, weight_decay=0.05, clip=100)


class Trs(WordModel):
    Settings: ClassVar[Any] = TrsSettings
    presets = {"tiny": TINY_TRANSFORMER, "paper": MOEL_PAPER}

    def build(self) -> None:
        settings = self.settings
        self.roles = nn.Embedding(3, settings.width)
        nn.init.normal_(self.roles.weight, std=0.3)
        self.encoder = nn.ModuleList(
            EncoderLayer(settings.width, settings.layer) for _ in range(settings.encoder_layers)
        )
        self.decoder: Any = nn.ModuleList(
            DecoderLayer(settings.width, settings.layer) for _ in range(settings.decoder_layers)
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.final_norm = nn.LayerNorm(settings.width)
        # Tied weights would otherwise start by predicting the word just read, and with great confidence.
        nn.init.constant_(self.final_norm.weight, 0.3 if settings.tied else 1.0)
        self.output = self.make_output(settings.width, tied=settings.tied)
        self.labeller = Labeller(self.bundle, settings.prepend) if settings.prepend.label else None

    def borrowed_parts(self) -> list[str]:
        return CLASSIFIER_PARTS if self.labeller else []

    def read_context(self, chats: Sequence[Chat]) -> tuple[Tensor, Tensor]:
        """The encoder's states, and which of them are not padding. The first is the query token's."""
        words, roles = [], []
        for chat, prefix in zip(chats, self._prefixes(chats), strict=True):
            turns = self.context_turns(chat)
            words.append([START, *prefix, *(word for _, turn in turns for word in turn)])
            roles.append(
                [QUERY] * (1 + len(prefix)) + [LISTENER if own else SPEAKER for own, turn in turns for _ in turn]
            )
        ids = self.padded(words)
        role_ids = ids.new_tensor([row + [QUERY] * (ids.shape[1] - len(row)) for row in roles])
        x, present = self.embed(ids, ids.new_zeros(len(ids))) + self.roles(role_ids), ids != PAD
        for layer in self.encoder:
            x = layer(x, present)
        return norm(x), present

    def encode(self, chats: Sequence[Chat]) -> State:
        return self.start_decoder(*self.read_context(chats))

    def start_decoder(self, memory: Tensor, present: Tensor) -> State:
        caches = {str(depth): layer.start(memory, present) for depth, layer in enumerate(self.decoder)}
        return {"position": present.new_zeros(len(present), dtype=torch.long), "decoder": caches}

    def advance(self, state: State, ids: Tensor) -> Tensor:
        x = self.listen(state, self.embed(ids, state["position"]))
        state["position"] = state["position"] + ids.shape[1]
        for depth, layer in enumerate(self.decoder):
            x = layer(x, state["decoder"][str(depth)])
        hidden: Tensor = self.dropout(self.final_norm(x))
        return hidden

    def listen(self, state: State, embedded: Tensor) -> Tensor:
        """What the decoder reads. MoEL puts its listeners here."""
        return embedded

    def embed(self, ids: Tensor, first_positions: Tensor) -> Tensor:
        positions = first_positions[:, None] + torch.arange(ids.shape[1], device=ids.device)
        words: Tensor = self.dropout(self.embedding(ids) * self.settings.width**0.5)
        return words + sinusoids(positions, self.settings.width)

    def reply(self, chats: Sequence[Chat]) -> list[Reply]:
        replies = super().reply(chats)
        if not self.labeller:
            return replies
        found = map(self.labeller.trace, self.labeller.labels([chat.messages for chat in chats]))
        return [
            replace(
                reply, trace=replace(reply.trace, emotions=reply.trace.emotions or each.emotions, topics=each.topics)
            )
            for reply, each in zip(replies, found, strict=True)
        ]

    def _prefixes(self, chats: Sequence[Chat]) -> list[list[int]]:
        if not self.labeller:
            return [[] for _ in chats]
        labels = self.labeller.labels([chat.messages for chat in chats])
        return [self.vocabulary.ids(self.labeller.prefix(each)) for each in labels]


class MultiTrsSettings(TrsSettings):
    emotion_weight: float = Field(2.0, ge=0)  # against the words' loss, which is summed over a reply


class MultiTrs(Trs):
    """Also learns the conversation's emotion, from the query token."""

    Settings: ClassVar[Any] = MultiTrsSettings
    presets = {"tiny": TINY_TRANSFORMER, "paper": MOEL_PAPER | {"emotion_weight": PAPER_EMOTION_WEIGHT}}

    @classmethod
    def survey(cls, settings: Any, conversations: Sequence[Conversation], bundle: Bundle) -> dict[str, Any]:
        if unlabelled := next((each for each in conversations if not each.emotion), None):
            raise ConfideError(f"this model learns emotions, and conversation {unlabelled.id} has no emotion label")
        emotions = sorted({str(each.emotion) for each in conversations})
        return super().survey(settings, conversations, bundle) | {"emotions": emotions}

    def build(self) -> None:
        super().build()
        self.emotions: list[str] = self.tables["emotions"]
        self.keys = nn.Linear(self.settings.width, len(self.emotions), bias=False)

    def emotion_logits(self, memory: Tensor) -> Tensor:
        logits: Tensor = self.keys(self.dropout(memory[:, 0])).float()
        return logits

    def encode(self, chats: Sequence[Chat]) -> State:
        memory, present = self.read_context(chats)
        return self.start_decoder(memory, present) | {"emotions": self.emotion_logits(memory)}

    def encode_for_training(self, chats: Sequence[Chat], emotions: Tensor, progress: float) -> State:
        return self.encode(chats)

    def losses(self, batch: Sequence[Exchange], progress: float) -> dict[str, Tensor]:
        gold = torch.tensor([self.emotions.index(str(each.conversation.emotion)) for each in batch], device=self.device)
        state = self.encode_for_training([each.chat() for each in batch], gold, progress)
        emotion = self.settings.emotion_weight * functional.cross_entropy(state["emotions"], gold)
        return {"words": self.reply_nats(state, batch).mean(), "emotion": emotion}

    def validate(self, exchanges: Sequence[Exchange]) -> dict[str, float]:
        hits = 0
        for chunk in chunked(exchanges, 32):
            best = self.emotion_logits(self.read_context([each.chat() for each in chunk])[0]).argmax(1).tolist()
            hits += sum(self.emotions[at] == each.conversation.emotion for at, each in zip(best, chunk, strict=True))
        return super().validate(exchanges) | {"emotion_accuracy": hits / len(exchanges)}

    def explain(self, state: State, row: int) -> Trace:
        return Trace(emotions=ranked(self.emotions, state["emotions"][row].softmax(0)))


class TransformerSettings(TrsSettings):
    layer: LayerShape = LayerShape(heads=6, attention=120, filters=300, kernel=1)
    context_turns: int = Field(4, ge=1)
    search: Search = Search(beams=5, groups=5)


class Transformer(Trs):
    """The generator of Rashkin et al.: ordinary layers and diverse beam search."""

    Settings: ClassVar[Any] = TransformerSettings
    presets = {
        "tiny": TINY_TRANSFORMER,
        "paper": {
            "layer": {"attention": 300, "filters": 1200},
            "encoder_layers": 4,
            "decoder_layers": 4,
            "frequent_words": None,
            "embedding_rate": 1.0,
            "dropout": 0.0,
            "reply_words": 100,
            "batch_size": 512,
            "search": {"block_ngrams": False},
            "schedule": {"steps": 800, "learning_rate": 8e-4, "optimizer": "adamax", "decay": "none"},
        },
    }

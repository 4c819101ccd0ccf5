"""A model that writes its reply word by word. A subclass supplies `build`, `encode` and `advance`."""

import math
import random
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from confide.bundle import Bundle
from confide.conversation import Chat, Conversation, Exchange, Reply, Trace
from confide.generation.decoder import Greedy, State
from confide.generation.prompt import MAX_CHARACTERS
from confide.generation.search import Search
from confide.models.frame.base import DialogueModel, ModelSettings
from confide.models.frame.vocabulary import END, PAD, START, UNKNOWN, Vocabulary, count_words
from confide.models.frame.word_layers import WordSoftmax, load_word_vectors
from confide.models.frame.writer import Writer
from confide.training.batching import batches_by_length, chunked
from confide.word_vectors import DEFAULT_VECTORS
from confide.words import split_words

NATS_PER_BYTE = math.log(256)
TINY = {
    "width": 32,
    "vectors": None,
    "conversations": 200,
    "validation_examples": 50,
    "batch_size": 8,
    "schedule": {"steps": 30, "minutes": None, "learning_rate": 0.01, "validations": 2},
}


class WordSettings(ModelSettings):
    width: int = Field(300, ge=2)  # of the word embeddings
    vectors: str | None = DEFAULT_VECTORS  # a GloVe or fastText file, a hub model, or none
    embedding_rate: float = Field(0.3, ge=0)  # times the learning rate; a full step would wash the vectors out
    vocabulary: int = Field(30_000, ge=1)
    frequent_words: int | None = Field(1500, ge=8)  # the first step of the softmax; none makes it one step
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    context_turns: int = Field(8, ge=1)
    context_words: int = Field(100, ge=1)
    reply_words: int = Field(50, ge=1)  # in training and decoding; a true reply is scored whole
    search: Search = Search()


class WordModel(DialogueModel):
    Settings: ClassVar[Any] = WordSettings
    presets = {"tiny": TINY}
    selected_by = "perplexity"
    output: WordSoftmax

    def __init__(self, settings: Any, tables: dict[str, Any], bundle: Bundle) -> None:
        super().__init__(settings, tables, bundle)
        self.vocabulary = Vocabulary(tables["words"])
        self.embedding = nn.Embedding(len(self.vocabulary), settings.width)
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)
        self.register_buffer("seen_once", torch.tensor(self.vocabulary.counts) == 1, persistent=False)

    @classmethod
    def survey(cls, settings: Any, conversations: Sequence[Conversation], bundle: Bundle) -> dict[str, Any]:
        texts = (message.text for conversation in conversations for message in conversation.messages)
        return {"words": count_words(texts, settings.vocabulary)}

    def make_output(self, width: int, *, tied: bool = False) -> WordSoftmax:
        """The layer that `build` must store as `self.output`. Tied, it shares the embeddings' weights."""
        return WordSoftmax(self.vocabulary, width, self.settings.frequent_words, self.embedding if tied else None)

    @abstractmethod
    def encode(self, chats: Sequence[Chat]) -> State:
        """The state before the first word. Each tensor has one row for each chat."""

    @abstractmethod
    def advance(self, state: State, ids: Tensor) -> Tensor:
        """Reads the next words (rows, count), updates `state`, and returns what `output` reads after each."""

    def explain(self, state: State, row: int) -> Trace:
        return Trace()

    def before_training(self) -> None:
        if self.settings.vectors:
            load_word_vectors(self.embedding, self.vocabulary, self.settings.vectors)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        others = [each for each in self.parameters() if each.requires_grad and each is not self.embedding.weight]
        return [(others, 1.0), (list(self.embedding.parameters()), self.settings.embedding_rate)]

    def batches(self, exchanges: Sequence[Exchange], rng: random.Random) -> Iterator[list[Exchange]]:
        return batches_by_length(exchanges, self.settings.batch_size, rng)

    def losses(self, batch: Sequence[Exchange], progress: float) -> dict[str, Tensor]:
        return {"words": self.reply_nats(self.encode(list(map(self.chat_for, batch))), batch).mean()}

    def validate(self, exchanges: Sequence[Exchange]) -> dict[str, float]:
        by_length = sorted(exchanges, key=lambda each: len(each.reply.text))
        return self.summarise([row for chunk in chunked(by_length, 32) for row in self.likelihood(chunk)])

    def summarise(self, rows: Sequence[dict[str, Any]]) -> dict[str, float]:
        return {"perplexity": math.exp(sum(row["word_nats"] for row in rows) / sum(row["words"] for row in rows))}

    def likelihood(self, exchanges: Sequence[Exchange]) -> list[dict[str, Any]]:
        nats = self.reply_nats(self.encode(list(map(self.chat_for, exchanges))), exchanges)
        return [self.likelihood_columns(*pair) for pair in zip(exchanges, nats.tolist(), strict=True)]

    def likelihood_columns(self, exchange: Exchange, nats: float) -> dict[str, Any]:
        words = split_words(exchange.reply.text)
        unknown = [word for word in words if word not in self.vocabulary]
        # To account for the text itself, a model has to spell what it does not know.
        spelling = NATS_PER_BYTE * sum(len(word.encode()) + 1 for word in unknown)
        return {"word_nats": nats, "words": len(words) + 1, "unknown_words": len(unknown), "text_nats": nats + spelling}

    def reply(self, chats: Sequence[Chat]) -> list[Reply]:
        return self.write(self.encode(chats), chats)

    def write(self, state: State, chats: Sequence[Chat]) -> list[Reply]:
        traces = [self.explain(state, row) for row in range(len(chats))]
        banned, longest = (PAD, UNKNOWN, START), self.settings.reply_words
        writer = Writer(self._step, self.vocabulary.text, self.settings.search, START, END, banned, longest)
        return writer.write(state, chats, list(map(self.context_ids, chats)), traces, self.device)

    def reply_nats(self, state: State, exchanges: Sequence[Exchange]) -> Tensor:
        """Each true reply's loss, summed over its words and its end."""
        targets = self.targets(exchanges)
        hidden = self.advance(state, nn.functional.pad(targets[:, :-1], (1, 0), value=START))
        present = targets != PAD
        nats = self.output.nats(hidden[present], targets[present], self.settings.label_smoothing * self.training)
        return nats.new_zeros(targets.shape).masked_scatter(present, nats).sum(1)

    def targets(self, exchanges: Sequence[Exchange]) -> Tensor:
        limit = self.settings.reply_words if self.training else None
        return self.padded([[*self.vocabulary.ids(each.reply.text)[:limit], END] for each in exchanges])

    def context_turns(self, chat: Chat) -> list[tuple[bool, list[int]]]:
        """The newest words that fit, by turn and oldest first, each with whether the listener said it."""
        turns, room = [], self.settings.context_words
        for message in reversed(chat.messages[-self.settings.context_turns :]):
            if room > 0:
                turns.append((message.role == "assistant", self.vocabulary.ids(message.text[-MAX_CHARACTERS:])[-room:]))
                room -= len(turns[-1][1])
        return turns[::-1]

    def context_ids(self, chat: Chat) -> list[int]:
        return [word for _, words in self.context_turns(chat) for word in words]

    def padded(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """In training, a word that was seen once is unknown half of the time, so that the model learns of both."""
        width = max(1, *map(len, rows))
        ids = torch.tensor([[*row, *[PAD] * (width - len(row))] for row in rows], device=self.device)
        if self.training:
            ids[self.get_buffer("seen_once")[ids] & (torch.rand(ids.shape, device=self.device) < 0.5)] = UNKNOWN
        return ids

    def _step(self, state: State, newest: Tensor, greedy: Greedy) -> Tensor:
        scores: Tensor = self.output(self.advance(state, newest[:, None])[:, 0], greedy)
        return scores

"""The systems that can be asked for replies: the graph, a research model, or a server."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from confide.bundle import Bundle
from confide.bundle.model_card import MODEL_PART, ModelCard
from confide.chat_server import ChatServer
from confide.conversation import Chat, Sampling
from confide.evaluation.config import Decoding
from confide.evaluation.shards import Worker
from confide.evaluation.turns import Turn
from confide.generation.engine import EngineConfig
from confide.storage import digest

STAGES = ("classifier", "length", "retriever", "knowledge", "guard")


@dataclass(frozen=True)
class BundleSource:
    location: str | None
    key: str  # of all its parts
    is_graph: bool
    without: tuple[str, ...] = ()

    @classmethod
    def at(cls, location: str | None) -> "BundleSource":
        bundle = Bundle.open(location)
        return cls(bundle.location, bundle.key(*bundle.manifest.parts), MODEL_PART not in bundle.manifest.parts)

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = {"bundle": Path(self.location or "starter").name, "hash": self.key}
        if self.is_graph:
            return described | {"without": list(self.without)}
        bundle = Bundle.open(self.location)
        card, part = ModelCard.of(bundle), bundle.part(MODEL_PART)
        budget = {
            "steps": part.steps,
            "seconds": card.seconds,
            "hardware": card.hardware,
            "seed": part.seed,
            "data": list(part.data),
        }
        return described | {"model": card.name, "training": budget, "search": part.settings.get("search")}


@dataclass(frozen=True)
class SystemJob:
    source: BundleSource | ChatServer
    wanted: tuple[str, ...]  # the output columns to compute
    decoding: Decoding
    engine: EngineConfig
    seed: int

    @property
    def computes(self) -> bool:
        return isinstance(self.source, BundleSource)

    def open(self) -> Worker:
        if isinstance(self.source, ChatServer):
            from confide.evaluation.systems.server import ServerSystem

            return ServerSystem(self, self.source)
        if self.source.is_graph:
            from confide.evaluation.systems.graph import GraphSystem

            return GraphSystem(self, Bundle.open(self.source.location), self.source.without)
        from confide.evaluation.systems.research_model import ModelSystem

        return ModelSystem(self, Bundle.open(self.source.location))

    def wants(self, columns: frozenset[str]) -> bool:
        return not columns.isdisjoint(self.wanted)

    def chats(self, turn: Turn, chat: Chat | None = None) -> list[Chat]:
        """One for each sample. A seed depends on the turn, and not on where or when it is run."""
        chat, decoding = chat or turn.exchange.chat(), self.decoding
        sampling = Sampling(decoding.max_tokens, decoding.min_tokens, decoding.temperature, decoding.top_p)
        seeds = (int(digest(self.seed, turn.id, sample), 16) % 2**31 for sample in range(decoding.samples))
        return [replace(chat, sampling=replace(sampling, seed=seed)) for seed in seeds]

"""What an engine is asked and what it promises, and the choice between them."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Literal, NamedTuple, Protocol

from pydantic import Field

from confide.bundle import Bundle
from confide.bundle.prepared import Form, prepared, prepared_instruction_model
from confide.config import Config
from confide.conversation import ConfideError, Sampling
from confide.generation.prompt import PROMPT_VERSION
from confide.generation.rules import Rules


class EngineConfig(Config):
    name: Literal["auto", "vllm", "cpu"] = "auto"
    slots: int = Field(16, ge=1)  # replies generated at once
    threads: int | None = Field(None, ge=1)  # CPU engine; by default one a core, up to four
    gpu_memory: float = Field(0.5, gt=0, le=1)  # vLLM's share of the card
    model: str | None = None  # an instruction model or a server's address, in place of the bundle's generator
    beams: int = Field(1, ge=1, le=64)  # more than 1 is beam search, in torch
    may_quote: bool = True  # a reply may reuse the user's 3-grams, except those in the first person
    cache_megabytes: int = Field(64, ge=0)  # CPU engine; for recent conversations' keys and values

    def resolved(self) -> Literal["vllm", "cpu", "beams", "remote"]:
        if "://" in (self.model or ""):
            return "remote"
        if self.beams > 1:
            return "beams"
        if self.name == "auto":
            return "vllm" if find_spec("vllm") and which("nvidia-smi") else "cpu"
        return self.name

    def can_use_gpu(self) -> bool:
        """On whichever node has one."""
        vllm = self.name == "vllm" or (self.name == "auto" and bool(find_spec("vllm")))
        return self.resolved() != "remote" and (vllm or self.beams > 1)


@dataclass(frozen=True, slots=True)
class Request:
    prompt: list[int]
    rules: Rules
    sampling: Sampling
    history: int = 0  # how many of the prompt's tokens are worth keeping for a next turn


class Piece(NamedTuple):
    ids: list[int]  # without the stop token
    log_probability: float = 0.0  # the model's own, with the stop token's; only where samples are ranked

    @classmethod
    def joined(cls, pieces: Sequence["Piece"]) -> "Piece":
        return cls([token for each in pieces for token in each.ids], sum(each.log_probability for each in pieces))


class Engine(Protocol):
    def generate(self, request: Request) -> AsyncGenerator[Piece, None]:
        """Yields new tokens as they come. Closing the stream frees its slot."""

    async def check_health(self) -> None: ...

    def close(self) -> None: ...


def model_folder(bundle: Bundle, config: EngineConfig) -> Path:
    if config.resolved() == "vllm" and not find_spec("vllm"):
        raise ConfideError("vLLM is not installed; install the gpu extra, or use --engine cpu")
    form: Form = "int8" if config.resolved() == "cpu" else "merged"
    if config.model:
        return prepared_instruction_model(config.model, form)
    if (version := bundle.part("generator").prompt_version) != PROMPT_VERSION:
        raise ConfideError(f"{bundle.folder} uses prompt format {version}; this release has format {PROMPT_VERSION}")
    return prepared(bundle, "generator", form)


def open_engine(folder: Path, config: EngineConfig) -> Engine:
    if config.resolved() == "beams":
        from confide.generation.beam_engine import BeamEngine

        return BeamEngine(folder, config)
    if config.resolved() == "vllm":
        from confide.generation.vllm_engine import VllmEngine

        return VllmEngine(folder, config)
    from confide.generation.cpu_engine import CpuEngine

    return CpuEngine(folder, config)

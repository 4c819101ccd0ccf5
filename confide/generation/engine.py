"""What an engine is asked and what it promises, and the choice between the two."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Literal, Protocol

from pydantic import Field

from confide.bundle import Bundle
from confide.bundle.prepared import prepared
from confide.config import Config
from confide.conversation import ConfideError, Sampling
from confide.generation.rules import Rules


class EngineConfig(Config):
    name: Literal["auto", "vllm", "cpu"] = "auto"
    slots: int = Field(16, ge=1)  # replies generated at once
    threads: int | None = Field(None, ge=1)  # CPU engine; by default one a core, up to four
    gpu_memory: float = Field(0.5, gt=0, le=1)  # vLLM's share of the card

    def resolved(self) -> Literal["vllm", "cpu"]:
        if self.name == "auto":
            return "vllm" if find_spec("vllm") and which("nvidia-smi") else "cpu"
        return self.name

    def uses_gpu(self) -> bool:
        return self.resolved() == "vllm" and bool(which("nvidia-smi"))


@dataclass(frozen=True, slots=True)
class Request:
    prompt: list[int]
    rules: Rules
    sampling: Sampling


class Engine(Protocol):
    def generate(self, request: Request) -> AsyncGenerator[list[int], None]:
        """Yields new tokens as they come, without the stop token. Closing the stream frees its slot."""

    async def check_health(self) -> None: ...

    def close(self) -> None: ...


def model_folder(bundle: Bundle, config: EngineConfig) -> Path:
    if config.resolved() == "cpu":
        return prepared(bundle, "generator", "int8")
    if not find_spec("vllm"):
        raise ConfideError("vLLM is not installed; install the gpu extra, or use --engine cpu")
    return prepared(bundle, "generator", "merged")


def open_engine(folder: Path, config: EngineConfig) -> Engine:
    if config.resolved() == "vllm":
        from confide.generation.vllm_engine import VllmEngine

        return VllmEngine(folder, config)
    from confide.generation.cpu_engine import CpuEngine

    return CpuEngine(folder, config)

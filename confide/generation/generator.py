"""The last stage of a turn: findings and history in, streamed text out."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from tokenizers.decoders import DecodeStream

from confide.bundle import Bundle
from confide.conversation import Chat, Finish, Trace
from confide.generation.engine import EngineConfig, Piece, Request, model_folder, open_engine
from confide.generation.instructions import InstructionFormat
from confide.generation.prompt import MAX_REPLY_TOKENS, Findings, PromptFormat
from confide.generation.remote_generator import RemoteGenerator
from confide.generation.search import ranking_score


class Generator:
    def __init__(self, bundle: Bundle, config: EngineConfig) -> None:
        folder = model_folder(bundle, config)
        self._format = InstructionFormat(folder) if config.model else PromptFormat(folder, config.may_quote)
        self._engine = open_engine(folder, config)

    async def generate(self, chat: Chat, trace: Trace) -> AsyncGenerator[str | Finish, None]:
        prompt = self._format.build(chat.persona, chat.messages, Findings.of(trace))
        sampling = chat.sampling.at_most(MAX_REPLY_TOKENS)
        opening = self._format.ids(_opening(chat, trace))[: sampling.max_tokens - 1]
        decoder, count = DecodeStream(), len(opening)
        held = "".join(decoder.step(self._format.tokenizer, token) or "" for token in opening)
        rules = self._format.rules(prompt, trace.min_tokens - count)
        request = Request(prompt.ids + opening, rules, sampling.at_most(sampling.max_tokens - count), prompt.history)
        async with aclosing(self._best(request) if sampling.best_of > 1 else self._engine.generate(request)) as stream:
            async for tokens, _ in stream:
                count += len(tokens)
                held += "".join(decoder.step(self._format.tokenizer, token) or "" for token in tokens)
                text, held, stopped = split_at_stop(held, sampling.stop)
                if text:
                    yield text
                if stopped:
                    yield Finish("stop", len(prompt.ids), count)
                    return
        if held:
            yield held
        yield Finish("length" if count >= sampling.max_tokens else "stop", len(prompt.ids), count)

    async def check_health(self) -> None:
        await self._engine.check_health()

    def close(self) -> None:
        self._engine.close()

    async def _best(self, request: Request) -> AsyncGenerator[Piece, None]:
        """Sample and rank (Adiwardana et al., 2020), by the score that ranks finished beams."""

        async def sample(number: int) -> Piece:
            sampling = request.sampling
            seed = None if sampling.seed is None else (sampling.seed * sampling.best_of + number) % 2**63
            async with aclosing(
                self._engine.generate(replace(request, sampling=replace(sampling, seed=seed)))
            ) as parts:
                return Piece.joined([piece async for piece in parts])

        async with asyncio.TaskGroup() as group:
            samples = [group.create_task(sample(number)) for number in range(request.sampling.best_of)]
        yield max((each.result() for each in samples), key=lambda e: ranking_score(e.log_probability, len(e.ids) + 1))


def _opening(chat: Chat, trace: Trace) -> str:
    """Left to itself, a model that was given no fact sometimes makes one up. A persona may still know its own."""
    about_persona = chat.persona and re.search(r"\byour\b", chat.messages[-1].text, re.IGNORECASE)
    return "I don't know" if trace.knowledge_wanted and not trace.knowledge and not about_persona else ""


def generator_class(config: EngineConfig) -> type[Generator] | type[RemoteGenerator]:
    return RemoteGenerator if config.resolved() == "remote" else Generator


def split_at_stop(text: str, stops: Sequence[str]) -> tuple[str, str, bool]:
    """What is safe to send, what may yet turn into a stop string, and whether one has appeared."""
    if found := [at for stop in stops if (at := text.find(stop)) >= 0]:
        return text[: min(found)], "", True
    safe = next((at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in stops)), len(text))
    return text[:safe], text[safe:], False

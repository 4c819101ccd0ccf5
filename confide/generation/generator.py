"""The last stage of a turn: findings and history in, streamed text out."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from tokenizers.decoders import DecodeStream

from confide.bundle import Bundle
from confide.conversation import Chat, ConfideError, Finish, Trace
from confide.generation.engine import EngineConfig, Request, model_folder, open_engine
from confide.generation.prompt import MAX_REPLY_TOKENS, PROMPT_VERSION, Findings, PromptFormat
from confide.generation.rules import Rules


def require_known_prompt(bundle: Bundle) -> None:
    if (version := bundle.part("generator").prompt_version) != PROMPT_VERSION:
        raise ConfideError(f"{bundle.folder} uses prompt format {version}; this release has format {PROMPT_VERSION}")


class Generator:
    def __init__(self, bundle: Bundle, config: EngineConfig) -> None:
        require_known_prompt(bundle)
        folder = model_folder(bundle, config)
        self._format = PromptFormat(folder)
        self._engine = open_engine(folder, config)

    async def generate(self, chat: Chat, trace: Trace) -> AsyncGenerator[str | Finish, None]:
        prompt = self._format.build(chat.persona, chat.messages, Findings.of(trace))
        sampling = chat.sampling.at_most(MAX_REPLY_TOKENS)
        rules = Rules(self._format.close_id, trace.min_tokens, prompt.blocked_starts, self._format.control_ids)
        decoder, held, count = DecodeStream(), "", 0
        async with aclosing(self._engine.generate(Request(prompt.ids, rules, sampling))) as stream:
            async for tokens in stream:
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


def split_at_stop(text: str, stops: Sequence[str]) -> tuple[str, str, bool]:
    """What is safe to send, what may yet turn into a stop string, and whether one has appeared."""
    if found := [at for stop in stops if (at := text.find(stop)) >= 0]:
        return text[: min(found)], "", True
    safe = next((at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in stops)), len(text))
    return text[:safe], text[safe:], False

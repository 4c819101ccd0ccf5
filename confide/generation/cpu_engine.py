"""The CPU engine: continuous batching over the int8 model, on a thread of its own."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncGenerator
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from confide.generation.drafts import PHRASES, Drafter
from confide.generation.engine import EngineConfig, Piece, Request
from confide.generation.history_cache import HistoryCache
from confide.generation.int8_model import Int8Model
from confide.generation.sampling import choose
from confide.runtime import default_threads

IDLE_SECONDS = 30
DRAFT_TOKENS = 3


class _Generation:
    """One request on its way through the engine."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.reply: list[int] = []
        self.ended = False
        self._unsent: list[Piece] = []
        self.outbox: asyncio.Queue[Piece | Exception | None] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._rng = np.random.default_rng(request.sampling.seed)

    @property
    def length(self) -> int:
        return len(self.request.prompt) + len(self.reply)

    def advance(self, logits: np.ndarray, sent_together: int = 1) -> None:
        rules, sampling = self.request.rules, self.request.sampling
        total = np.log(np.exp(logits - logits.max()).sum()) + logits.max() if sampling.best_of > 1 else None
        logits[rules.forbidden(self.request.prompt, self.reply)] = -np.inf
        token = choose(logits, sampling, self._rng)
        self.reply += (new := [] if token == rules.stop_id else [token])
        self._unsent.append(Piece(new, 0.0 if total is None else float(logits[token] - total)))
        if token == rules.stop_id or len(self.reply) >= sampling.max_tokens:
            self.end()
        elif len(self._unsent) >= sent_together:
            self._flush()

    def end(self, error: Exception | None = None) -> None:
        self.ended = True
        self._flush()
        self._send(error)

    def _flush(self) -> None:
        piece, self._unsent = Piece.joined(self._unsent), []
        if piece.ids or piece.log_probability:
            self._send(piece)

    def _send(self, item: Piece | Exception | None) -> None:
        with contextlib.suppress(RuntimeError):  # the caller's loop has closed, so no one is listening
            self._loop.call_soon_threadsafe(self.outbox.put_nowait, item)


class CpuEngine:
    def __init__(self, folder: Path, config: EngineConfig) -> None:
        self._model = Int8Model(folder, config.slots, config.threads or default_threads())
        self._drafter = Drafter(folder) if (folder / PHRASES).exists() else None
        self._slots, self._histories = config.slots, HistoryCache(config.cache_megabytes << 20)
        self._waiting: SimpleQueue[_Generation | None] = SimpleQueue()  # None closes the engine
        self._running: list[_Generation] = []  # a generation's position is its cache slot
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="cpu-engine", daemon=True)
        self._thread.start()

    async def generate(self, request: Request) -> AsyncGenerator[Piece, None]:
        await self.check_health()
        generation = _Generation(request)
        self._waiting.put(generation)
        try:
            while True:
                # A slow reader gets several tokens at once rather than falling behind.
                items = [await generation.outbox.get()]
                items += [generation.outbox.get_nowait() for _ in range(generation.outbox.qsize())]
                if pieces := [item for item in items if isinstance(item, Piece)]:
                    yield Piece.joined(pieces)
                if isinstance(items[-1], Exception):
                    raise items[-1]
                if items[-1] is None:
                    return
        finally:
            generation.ended = True

    async def check_health(self) -> None:
        if not self._thread.is_alive():
            raise RuntimeError("the CPU engine has stopped")

    def close(self) -> None:
        """Finishes the replies under way."""
        self._waiting.put(None)
        self._thread.join()

    def _work(self) -> None:
        while self._running or not self._closed:
            self._admit()
            self._step()
            self._retire()

    def _admit(self) -> None:
        # Counted first, or a flow of one-token requests, which take no slot, would starve the running ones.
        for _ in range(self._slots - len(self._running)):
            if self._closed or (self._running and self._waiting.empty()):
                return
            try:
                generation = self._waiting.get(timeout=IDLE_SECONDS)
            except Empty:
                self._histories.forget_old()
                return
            if generation is None:
                self._closed = True
            elif not generation.ended:
                try:
                    generation.advance(self._read_prompt(len(self._running), generation.request))
                except Exception as error:  # a bad request fails alone
                    generation.end(error)
                if not generation.ended:
                    self._running.append(generation)

    def _read_prompt(self, slot: int, request: Request) -> np.ndarray:
        known = self._histories.take(request.prompt)
        start = 0 if known is None else self._model.restore(slot, known)
        logits: np.ndarray = self._model.read_prompt(slot, request.prompt, start=start)[0]
        if request.history:
            self._histories.put(request.prompt[: request.history], self._model.states(slot, request.history))
        return logits

    def _step(self) -> None:
        if not (running := self._running):
            return
        try:
            if len(running) == 1 and self._step_with_draft(running[0]):
                return
            logits = self._model.step([each.reply[-1] for each in running], [each.length for each in running])
            for generation, row in zip(running, logits, strict=True):
                # Under load, the cores are better spent on tokens than on a message for each.
                generation.advance(row, sent_together=1 + len(running) // 4)
        except Exception as error:  # no caller may be left waiting
            for generation in running:
                if not generation.ended:
                    generation.end(error)

    def _step_with_draft(self, alone: _Generation) -> bool:
        """One reply's step is spent on reading the weights, so a few more tokens in it cost little."""
        prompt, room = alone.request.prompt, alone.request.sampling.max_tokens - len(alone.reply) - 1
        if not (self._drafter and (draft := self._drafter.draft(prompt, alone.reply, min(DRAFT_TOKENS, room)))):
            return False
        rows = self._model.read_prompt(0, prompt + alone.reply + draft, 1 + len(draft), start=alone.length - 1)
        for row, guessed in zip(rows, [*draft, None], strict=True):
            alone.advance(row)
            if alone.ended or alone.reply[-1] != guessed:
                break
        return True

    def _retire(self) -> None:
        """The last generation takes over each freed slot, so that the slots in use stay one block."""
        for slot in reversed(range(len(self._running))):
            if self._running[slot].ended:
                last = self._running.pop()
                if slot < len(self._running):
                    self._model.move(len(self._running), slot, last.length)
                    self._running[slot] = last

"""BlenderBot's beam search, as an engine: the shared torch decoder over the merged model, one request at a time."""

import asyncio
import threading
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, DynamicCache

from confide.generation.decoder import Greedy, State, decode
from confide.generation.engine import EngineConfig, Piece, Request
from confide.generation.search import Search


class BeamEngine:
    def __init__(self, folder: Path, config: EngineConfig) -> None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device).eval()
        self._search, self._thread = Search(beams=config.beams), ThreadPoolExecutor(1)

    async def generate(self, request: Request) -> AsyncGenerator[Piece, None]:
        """A search settles on its reply only at the end, so it comes in one piece."""
        abandoned = threading.Event()
        try:
            yield await asyncio.wrap_future(self._thread.submit(self._reply, request, abandoned))
        finally:
            abandoned.set()

    async def check_health(self) -> None:
        """It has no process or loop that could stop."""

    def close(self) -> None:
        self._thread.shutdown()

    @torch.inference_mode()
    def _reply(self, request: Request, abandoned: threading.Event) -> Piece:
        def step(state: State, newest: Tensor, _: Greedy) -> Tensor:
            if abandoned.is_set():
                raise InterruptedError
            return self._read(state, newest[:, None])[:, -1]

        prompt = torch.tensor([request.prompt], device=self._model.device)
        self._read(state := dict[str, State](), prompt[:, :-1])
        (reply,) = decode(step, dict(state), prompt[:, -1], [request], self._search)
        if request.sampling.best_of == 1:
            return Piece(reply)
        ended = [*reply, request.rules.stop_id][: request.sampling.max_tokens]
        scores = self._read(state, prompt.new_tensor([[request.prompt[-1], *ended[:-1]]]), len(ended))[0]
        return Piece(reply, float(scores[range(len(ended)), ended].sum()))

    def _read(self, state: State, ids: Tensor, scored: int = 1) -> Tensor:
        """Adds the tokens to the keys and values in `state`, and gives log-probabilities."""
        cache: Any = DynamicCache([(layer["keys"], layer["values"]) for layer in state.values()] or None)
        logits: Tensor = self._model(input_ids=ids, past_key_values=cache, logits_to_keep=scored).logits
        state.update({str(at): {"keys": each.keys, "values": each.values} for at, each in enumerate(cache.layers)})
        return logits.log_softmax(2)

"""The vLLM engine: a thin binding of our requests and rules to `AsyncLLM`."""

import os
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import asdict
from pathlib import Path

from torch import Tensor
from vllm import SamplingParams
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.inputs.engine import tokens_input
from vllm.platforms import current_platform
from vllm.sampling_params import RequestOutputKind
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.sample.logits_processor import AdapterLogitsProcessor

from confide.generation.engine import EngineConfig, Piece, Request
from confide.generation.prompt import MAX_TOTAL_TOKENS
from confide.generation.rules import Rules


class RulesProcessor(AdapterLogitsProcessor):  # type: ignore[misc]
    def is_argmax_invariant(self) -> bool:
        return False

    def new_req_logits_processor(self, params: SamplingParams) -> Callable[..., Tensor] | None:
        if not params.extra_args:  # vLLM's own warm-up requests
            return None
        rules = Rules(**params.extra_args)

        def apply(prompt: list[int], reply: list[int], logits: Tensor) -> Tensor:
            logits[rules.forbidden(prompt, reply)] = -float("inf")
            return logits

        return apply


class VllmEngine:
    def __init__(self, folder: Path, config: EngineConfig) -> None:
        # The processor is written for model runner V1, which is the one that the contract suite runs.
        os.environ["VLLM_USE_V2_MODEL_RUNNER"] = "0"
        os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"  # forking a process that has threads can deadlock
        on_cpu = current_platform.is_cpu()
        arguments = AsyncEngineArgs(
            model=str(folder),
            dtype="float32" if on_cpu else "auto",
            enforce_eager=on_cpu,
            max_model_len=MAX_TOTAL_TOKENS,
            max_num_seqs=config.slots,
            gpu_memory_utilization=0.85 * config.gpu_memory,  # the rest is for what CUDA itself takes
            skip_tokenizer_init=True,
            generation_config="vllm",
            disable_log_stats=True,
            logits_processors=[f"{__name__}:{RulesProcessor.__name__}"],
        )
        self._llm = AsyncLLM.from_engine_args(arguments)

    async def generate(self, request: Request) -> AsyncGenerator[Piece, None]:
        rules, sampling = request.rules, request.sampling
        # With no tokenizer vLLM does not check this, and an unknown id would kill the engine for everyone.
        if max(request.prompt) >= self._llm.model_config.get_vocab_size():
            raise ValueError("the prompt has a token that the model lacks")
        try:
            params = SamplingParams(
                max_tokens=sampling.max_tokens,
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                top_k=sampling.top_k or 0,
                logprobs=0 if sampling.best_of > 1 else None,
                seed=sampling.seed,
                stop_token_ids=[rules.stop_id],
                ignore_eos=True,
                detokenize=False,
                output_kind=RequestOutputKind.DELTA,
                extra_args=asdict(rules),
            )
            async with aclosing(self._llm.generate(tokens_input(request.prompt), params, uuid.uuid4().hex)) as outputs:
                async for output in outputs:
                    (new,) = output.outputs
                    tokens = [token for token in new.token_ids if token != rules.stop_id]
                    yield Piece(tokens, (new.cumulative_logprob or 0.0) if output.finished else 0.0)
        except Exception as error:
            raise _plain(error) from None

    async def check_health(self) -> None:
        try:
            await self._llm.check_health()
        except Exception as error:
            raise _plain(error) from None

    def close(self) -> None:
        self._llm.shutdown()


def _plain(error: Exception) -> RuntimeError:
    """Whoever unpickles one of vLLM's exceptions imports vLLM and torch, which stalls them for a minute."""
    return RuntimeError(f"vLLM failed with {type(error).__name__}")

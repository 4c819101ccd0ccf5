"""Fine-tunes the generator on the blended corpora, by likelihood and unlikelihood."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from confide.bundle import Bundle
from confide.config import Config
from confide.conversation import Exchange
from confide.corpora import read_exchanges
from confide.generation.prompt import PromptFormat, Style
from confide.generation.rules import ngrams
from confide.models.retnref import unlikelihood
from confide.models.retnref.adapter import load_base, with_adapter
from confide.models.retnref.examples import ExampleBuilder
from confide.models.retnref.scoring import Pair, perplexity, reply_log_probabilities
from confide.training.batching import sample, shuffled_batches
from confide.training.loop import Schedule, best_device

BATCHES_SORTED_TOGETHER = 6
TRAINING_TURNS = 5  # older turns cost time and teach little
GENERATED_TOKENS = 28
BEHAVIOUR_EXAMPLES = 32


class Unlikelihood(Config):
    weight: float = Field(0.5, ge=0)
    every: int = Field(16, ge=1)  # steps; generating the replies costs as much as two steps
    after: float = Field(0.3, ge=0, le=1)  # the share of the run before it starts
    window: int = Field(256, ge=1)  # generated replies whose n-grams are counted


class TrainConfig(Config):
    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    rank: int = Field(16, ge=1)
    batch_size: int = Field(10, ge=1)
    alpha: float = Field(0.08, ge=0, le=1)  # how often the hint is the true reply
    mix: dict[str, float] = {
        "model-written": 0.48,
        "empathetic-dialogues": 0.38,
        "wizard-of-wikipedia": 0.06,
        "personachat": 0.025,
        "blended-skill-talk": 0.025,
        "topical-chat": 0.015,
        "dailydialog": 0.015,
    }
    unlikelihood: Unlikelihood = Unlikelihood()
    validation_examples: int = Field(100, ge=1)
    schedule: Schedule = Schedule(steps=750, learning_rate=1e-3, validations=3)

    @property
    def corpora(self) -> list[str]:
        return [name for name, share in self.mix.items() if share > 0]


@dataclass(frozen=True, slots=True)
class Draw:
    exchange: Exchange
    style: Style
    blend: bool

    @property
    def characters(self) -> int:
        exchange = self.exchange
        texts = [exchange.conversation.persona, exchange.reply.text, *(each.text for each in exchange.context)]
        return sum(len(text) + 16 for text in texts) + len(exchange.reply.knowledge or 80 * " ")


def style_of(corpus: str) -> Style:
    return "warm" if corpus == "model-written" else "crowd"


class GeneratorTask:
    def __init__(self, config: TrainConfig, base_folder: Path, bundle: Bundle) -> None:
        self.config = config
        self.exchanges = {name: read_exchanges(name, "train") for name in config.corpora}
        device = best_device()
        base = load_base(base_folder, torch.bfloat16 if device.type == "cuda" else torch.float32)
        self.model: Any = with_adapter(base, config.rank).to(device)
        self.format = PromptFormat(base_folder)
        self.builder = ExampleBuilder(bundle, self.format)
        self.generated = unlikelihood.NgramWindow(config.unlikelihood.window)
        self.gold = unlikelihood.NgramWindow(8 * config.unlikelihood.window)

    def parameter_groups(self) -> list[tuple[list[torch.nn.Parameter], float]]:
        return [([parameter for parameter in self.model.parameters() if parameter.requires_grad], 1.0)]

    def batches(self, rng: random.Random) -> Iterator[tuple[int, list[Draw]]]:
        """Numbered batches. Exchanges of similar length go together, to save on padding."""
        streams = {name: shuffled_batches(exchanges, 1, rng) for name, exchanges in self.exchanges.items()}
        size, numbers = self.config.batch_size, count(1)
        while True:
            draws = []
            for name in rng.choices(
                [*streams], [self.config.mix[n] for n in streams], k=size * BATCHES_SORTED_TOGETHER
            ):
                (exchange,) = next(streams[name])
                recent = replace(exchange, context=exchange.context[-TRAINING_TURNS:])
                draws.append(Draw(recent, style_of(name), rng.random() < self.config.alpha))
            draws.sort(key=lambda draw: draw.characters)
            for start in rng.sample(range(0, len(draws), size), BATCHES_SORTED_TOGETHER):
                yield next(numbers), draws[start : start + size]

    def losses(self, batch: tuple[int, list[Draw]], progress: float) -> dict[str, Tensor]:
        number, draws = batch
        pairs = [self.builder.for_training(draw.exchange, draw.style, blend=draw.blend) for draw in draws]
        for _, reply in pairs:
            self.gold.add(reply)
        losses = {"likelihood": -reply_log_probabilities(self.model, pairs).mean()}
        settings = self.config.unlikelihood
        if settings.weight and progress >= settings.after and number % settings.every == 0:
            losses["unlikelihood"] = settings.weight * self._unlikelihood(draws, [prompt for prompt, _ in pairs])
        return losses

    def validate(self) -> dict[str, float]:
        """Perplexity on the two corpora that weigh most. On the first, also what the two alphas are meant to buy."""
        metrics: dict[str, float] = {}
        for name in sorted(self.exchanges, key=lambda name: -self.config.mix[name])[:2]:
            exchanges = sample(read_exchanges(name, "valid"), self.config.validation_examples)
            pairs = [self.builder.for_training(each, style_of(name), blend=False) for each in exchanges]
            if not metrics:
                few = exchanges[:BEHAVIOUR_EXAMPLES]
                hinted = [self.builder.for_training(each, style_of(name), blend=True) for each in few]
                metrics["hinted_perplexity"] = perplexity(self.model, hinted)
                replies = [reply for _, reply in self._own_replies([prompt for prompt, _ in pairs[: len(few)]])]
                written = [ngram for reply in replies for ngram in ngrams(reply)]
                metrics["repeated_3_grams"] = 1 - len(set(written)) / len(written) if written else 1.0
            metrics[f"perplexity_{name}"] = perplexity(self.model, pairs)
        return metrics

    def _unlikelihood(self, draws: list[Draw], prompts: list[list[int]]) -> Tensor:
        pairs = self._own_replies(prompts)
        marks: list[bool] = []
        for draw, (_, reply) in zip(draws, pairs, strict=True):
            self.generated.add(reply)
            turns = [self.format.ids(message.text) for message in draw.exchange.context]
            faults = (
                unlikelihood.repeated(reply),
                unlikelihood.copied(reply, turns, self.format.ids(draw.exchange.reply.knowledge or "")),
                unlikelihood.overused(reply, self.generated, self.gold),
            )
            # Penalising the stop token would teach the model to ramble.
            marks += [
                any(found) and token != self.format.close_id for token, *found in zip(reply, *faults, strict=True)
            ]
        return unlikelihood.unlikelihood_loss(reply_log_probabilities(self.model, pairs), marks)

    @torch.no_grad()
    def _own_replies(self, prompts: list[list[int]]) -> list[Pair]:
        """Greedy, and without the decoding rules, which would hide the faults."""
        stop, width = self.format.close_id, max(map(len, prompts))
        ids = torch.tensor([[stop] * (width - len(prompt)) + prompt for prompt in prompts], device=self.model.device)
        mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=ids.device)
        rows = self.model.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=GENERATED_TOKENS,
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=stop,
            pad_token_id=stop,
        )[:, width:].tolist()
        replies = [row[: row.index(stop) + 1] if stop in row else row for row in rows]
        return list(zip(prompts, replies, strict=True))

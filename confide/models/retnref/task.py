"""Fine-tunes the generator on the blended corpora, by likelihood and unlikelihood."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from confide.bundle import Bundle
from confide.conversation import ConfideError, Conversation, Exchange
from confide.corpora import CORPORA, read_corpus, read_exchanges
from confide.generation.prompt import PromptFormat, Style
from confide.generation.rules import ngrams
from confide.models.retnref import unlikelihood
from confide.models.retnref.adapter import load_base, training_dtype, with_adapter
from confide.models.retnref.examples import ExampleBuilder, Hint
from confide.models.retnref.scoring import Pair, perplexity, reply_log_probabilities
from confide.models.retnref.settings import TrainConfig
from confide.training.batching import sample, shuffled_batches
from confide.training.loop import best_device

EXCHANGES_IN_A_ROW = 3
LABEL_DROPOUT = 0.1  # so that the model also knows a prompt whose classifier was down
GENERATED_TOKENS = 28
BEHAVIOUR_EXAMPLES = 32


@dataclass(frozen=True, slots=True)
class Draw:
    exchange: Exchange
    style: Style
    hint: Hint
    labels: bool


def style_of(corpus: str) -> Style:
    """The service asks for "warm", so a user's own conversations have that style too."""
    return "crowd" if corpus in CORPORA and not corpus.startswith("model-written") else "warm"


class GeneratorTask:
    def __init__(self, config: TrainConfig, base_folder: Path, bundle: Bundle) -> None:
        self.config = config
        self.conversations = {
            name: [each for each in read_corpus(name, "train") if any(each.exchanges())] for name in config.shares
        }
        device = best_device()
        base = load_base(base_folder, training_dtype(device))
        if device.type == "cpu":  # its fused attention is the slower one on rows this short
            base.set_attn_implementation("eager")
        self.model: Any = with_adapter(base, config.rank).to(device)
        self.format = PromptFormat(base_folder)
        self.builder = ExampleBuilder(bundle, self.format)
        self.generated = unlikelihood.NgramWindow(config.unlikelihood.window)
        self.gold = unlikelihood.NgramWindow(8 * config.unlikelihood.window)

    def parameter_groups(self) -> list[tuple[list[torch.nn.Parameter], float]]:
        return [([parameter for parameter in self.model.parameters() if parameter.requires_grad], 1.0)]

    def batches(self, rng: random.Random) -> Iterator[tuple[int, list[Draw]]]:
        """Numbered batches. A conversation's exchanges go together, so that their history is read once."""
        config = self.config
        streams = {name: shuffled_batches(each, 1, rng) for name, each in self.conversations.items()}
        hints: dict[Hint, float] = {"true": config.alpha, "none": (1 - config.alpha) * config.hint_dropout}
        hints["retrieved"] = 1 - sum(hints.values())
        for number in count(1):
            draws: list[Draw] = []
            while len(draws) < config.batch_size:
                (name,) = rng.choices([*streams], list(config.shares.values()))
                for exchange in _stretch(next(streams[name])[0], rng):
                    (hint,) = rng.choices([*hints], list(hints.values()))
                    draws.append(Draw(exchange, style_of(name), hint, rng.random() >= LABEL_DROPOUT))
            yield number, draws

    def losses(self, batch: tuple[int, list[Draw]], progress: float) -> dict[str, Tensor]:
        number, draws = batch
        pairs = [self.builder.for_training(each.exchange, each.style, each.hint, labels=each.labels) for each in draws]
        for _, reply in pairs:
            self.gold.add(reply)
        settings = self.config.unlikelihood
        if not (settings.weight and progress >= settings.after and number % settings.every == 0):
            return {"likelihood": -reply_log_probabilities(self.model, pairs).mean()}
        own = self._own_replies([prompt for prompt, _ in pairs])
        # Side by side, a true reply and the model's own share their prompt.
        both = [pair for two in zip(pairs, own, strict=True) for pair in two]
        scores = reply_log_probabilities(self.model, both).split([len(reply) for _, reply in both])
        penalty = unlikelihood.unlikelihood_loss(torch.cat(scores[1::2]), self._faults(draws, own))
        return {"likelihood": -torch.cat(scores[::2]).mean(), "unlikelihood": settings.weight * penalty}

    def validate(self) -> dict[str, float]:
        """Perplexity on the two corpora that weigh most. On the first, also what the two alphas are meant to buy."""
        metrics: dict[str, float] = {}
        for name in sorted(self.conversations, key=lambda name: -self.config.shares[name])[:2]:
            exchanges = sample(read_exchanges(name, "valid"), self.config.validation_examples)
            if not exchanges:
                raise ConfideError(f"{name} has too few conversations to train on and to hold a tenth out")
            pairs = [self.builder.for_training(each, style_of(name), "retrieved") for each in exchanges]
            if not metrics:
                few = exchanges[:BEHAVIOUR_EXAMPLES]
                hinted = [self.builder.for_training(each, style_of(name), "true") for each in few]
                metrics["hinted_perplexity"] = perplexity(self.model, hinted)
                replies = [reply for _, reply in self._own_replies([prompt for prompt, _ in pairs[: len(few)]])]
                written = [ngram for reply in replies for ngram in ngrams(reply)]
                metrics["repeated_3_grams"] = 1 - len(set(written)) / len(written) if written else 1.0
            metrics[f"perplexity_{Path(name).name}"] = perplexity(self.model, pairs)
        return metrics

    def _faults(self, draws: list[Draw], pairs: list[Pair]) -> list[bool]:
        marks: list[bool] = []
        for draw, (_, reply) in zip(draws, pairs, strict=True):
            self.generated.add(reply)
            unquotable = ("assistant",) if self.config.unlikelihood.may_quote else ("assistant", "user")
            turns = [self.format.ids(each.text) for each in draw.exchange.context if each.role in unquotable]
            faults = (
                unlikelihood.repeated(reply),
                unlikelihood.copied(reply, turns, self.format.ids(draw.exchange.reply.knowledge or "")),
                unlikelihood.overused(reply, self.generated, self.gold),
            )
            # Penalising the stop token would teach the model to ramble.
            marks += [
                any(found) and token != self.format.close_id for token, *found in zip(reply, *faults, strict=True)
            ]
        return marks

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


def _stretch(conversation: Conversation, rng: random.Random) -> list[Exchange]:
    """A few exchanges in a row, without the turns before them, which cost time and teach little."""
    exchanges = list(conversation.exchanges())
    start = rng.randint(0, max(0, len(exchanges) - EXCHANGES_IN_A_ROW))
    skipped = max(0, len(exchanges[start].context) - 3)
    return [replace(each, context=each.context[skipped:]) for each in exchanges[start : start + EXCHANGES_IN_A_ROW]]

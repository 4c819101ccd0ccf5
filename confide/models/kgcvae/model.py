"""kgCVAE: a latent z picks the intent and the dialog act, and the words follow greedily."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from confide.bundle import Bundle
from confide.conversation import Chat, Conversation, Exchange, Reply, Trace
from confide.generation.decoder import State
from confide.models.frame.base import ranked
from confide.models.frame.vocabulary import END, PAD
from confide.models.kgcvae.encoder_decoder import PAPER, EncoderDecoder, EncoderDecoderSettings
from confide.storage import digest
from confide.understanding.act_tagger import ActTagger, labelled_replies

ACT_WIDTH = 30
DRAWS_FOR_AN_ACT, DRAWS_AVERAGED = 512, 4
DRAWS_AT_ONCE, MOST_DRAWS = 16, 128  # in search of replies that differ


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor

    @classmethod
    def of(cls, parameters: Tensor) -> "Gaussian":
        return cls(*parameters.float().chunk(2, -1))

    def draw(self, noise: Tensor) -> Tensor:
        return self.mean + (self.log_variance / 2).exp() * noise

    def divergence(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other) of each row, in nats."""
        ratio = self.log_variance - other.log_variance
        return (ratio.exp() + (self.mean - other.mean) ** 2 / other.log_variance.exp() - ratio - 1).sum(-1) / 2


class KgCvaeSettings(EncoderDecoderSettings):
    latent_width: int = Field(200, ge=1)
    mlp_width: int = Field(400, ge=1)
    acts: bool = True
    tagger_corpus: str = "swda"  # teaches the tagger that labels a corpus without acts
    bag_of_words: float = Field(1.0, ge=0)  # that loss's weight
    annealing: float = Field(0.5, ge=0, le=1)  # the share of the run over which the KL term's weight rises to 1


class KgCvae(EncoderDecoder):
    Settings: ClassVar[Any] = KgCvaeSettings
    presets = {
        "tiny": EncoderDecoder.presets["tiny"] | {"latent_width": 8, "mlp_width": 32},
        "paper": PAPER | {"annealing": 10_000 / 180_000},
    }

    @classmethod
    def read(cls, settings: Any, split: Any) -> Sequence[Conversation]:
        conversations = super().read(settings, split)
        if not settings.acts or all(turn.reply.act for each in conversations for turn in each.exchanges()):
            return conversations
        # A corpus that has some acts teaches the tagger its own.
        has_some = labelled_replies(super().read(settings, "train"))
        return ActTagger(settings.corpus if has_some else settings.tagger_corpus).label(conversations)

    @classmethod
    def survey(cls, settings: Any, conversations: Sequence[Conversation], bundle: Bundle) -> dict[str, Any]:
        acts = Counter(message.act for each in conversations for message in each.messages if message.act)
        return super().survey(settings, conversations, bundle) | {"acts": [act for act, _ in acts.most_common()]}

    def build_decoder(self, latent_width: int = 0, act_width: int = 0) -> None:
        settings = self.settings
        self.acts: list[str] = self.tables["acts"] if settings.acts else []
        latent_width, act_width = settings.latent_width, ACT_WIDTH if self.acts else 0
        super().build_decoder(latent_width, act_width)
        condition, inner = self.condition_width, settings.mlp_width
        self.recognition = nn.Linear(condition + 2 * settings.utterance_width + act_width, 2 * latent_width)
        self.prior = nn.Sequential(nn.Linear(condition, inner), nn.Tanh(), nn.Linear(inner, 2 * latent_width))
        if settings.bag_of_words:
            words = nn.Linear(inner, len(self.vocabulary))
            words.bias.data.copy_(self.output.bias)
            self.bag = nn.Sequential(nn.Linear(condition + latent_width, inner), nn.Tanh(), words)
        if self.acts:
            self.act_embedding = nn.Embedding(len(self.acts), ACT_WIDTH)
            self.act_for_recognition = nn.Sequential(nn.Linear(ACT_WIDTH, ACT_WIDTH), nn.Tanh())
            self.act_logits = nn.Sequential(
                nn.Linear(condition + latent_width, inner), nn.Tanh(), nn.Linear(inner, len(self.acts))
            )

    def controls(self) -> dict[str, list[str]]:
        return super().controls() | ({"act": self.acts} if self.acts else {})

    def losses(self, batch: Sequence[Exchange], progress: float) -> dict[str, Tensor]:
        """Each term is summed within an example. A mean over words would multiply the KL term's weight."""
        terms, intent = self._terms(batch, torch.randn(len(batch), self.settings.latent_width))
        terms["kl"] = terms["kl"] * (min(1.0, progress / self.settings.annealing) if self.settings.annealing else 1.0)
        if self.settings.bag_of_words:
            terms["bag_of_words"] = self.settings.bag_of_words * self.bag_nats(intent, self.targets(batch))
        return {f"{name}_loss": term.mean() for name, term in terms.items()}

    def bag_nats(self, intent: Tensor, targets: Tensor) -> Tensor:
        scores: Tensor = self.bag(intent).float().log_softmax(1).gather(1, targets)
        return -(scores * ((targets != PAD) & (targets != END))).sum(1)

    def likelihood(self, exchanges: Sequence[Exchange]) -> list[dict[str, Any]]:
        """`word_nats` is a true upper bound. The reconstruction is not one: its z and its act have seen the reply."""
        seeds = (int(digest(each.context[-1].text, each.reply.text), 16) for each in exchanges)
        terms, _ = self._terms(exchanges, torch.cat([self._noise(np.random.default_rng(seed), 1) for seed in seeds]))
        bounds = torch.stack(list(terms.values())).sum(0)
        rows = zip(exchanges, bounds.tolist(), terms["words"].tolist(), terms["kl"].tolist(), strict=True)
        return [
            self.likelihood_columns(each, bound) | {"reconstruction_nats": w, "kl": kl} for each, bound, w, kl in rows
        ]

    def summarise(self, rows: Sequence[dict[str, Any]]) -> dict[str, float]:
        nats, kl, tokens = (sum(row[name] for row in rows) for name in ("reconstruction_nats", "kl", "words"))
        return super().summarise(rows) | {"reconstruction_perplexity": math.exp(nats / tokens), "kl": kl / len(rows)}

    def encode(self, chats: Sequence[Chat]) -> State:
        condition, _ = self.read_chats(chats)
        intent = torch.stack([self._draw_intent(row, chat) for row, chat in zip(condition, chats, strict=True)])
        if not self.acts:
            return self._start(intent, None)
        probabilities = self.act_logits(intent).softmax(1)
        for row, chat in enumerate(chats):
            if forced := chat.controls.get("act"):
                probabilities[row] = torch.arange(len(self.acts)) == self.acts.index(forced)
        return self._start(intent, probabilities @ self.act_embedding.weight) | {"acts": probabilities}

    def explain(self, state: State, row: int) -> Trace:
        return Trace(details={"acts": ranked(self.acts, state["acts"][row])} if self.acts else {})

    def reply(self, chats: Sequence[Chat]) -> list[Reply]:
        first = super().reply(chats)
        return [
            self._later_choice(chat) if chat.sampling.choice else each for chat, each in zip(chats, first, strict=True)
        ]

    def _later_choice(self, chat: Chat) -> Reply:
        """All of a request's choices go through the same draws of z, and choice i takes the i-th new reply."""
        sampling, distinct = chat.sampling, dict[str, Reply]()
        for start in range(0, MOST_DRAWS, DRAWS_AT_ONCE):
            draws = [replace(chat, sampling=sampling.for_choice(start + each)) for each in range(DRAWS_AT_ONCE)]
            for reply in super().reply(draws):
                distinct.setdefault(reply.text, reply)
            if len(distinct) > sampling.choice:
                break
        return list(distinct.values())[sampling.choice % len(distinct)]

    def _draw_intent(self, condition: Tensor, chat: Chat) -> Tensor:
        """[c; z]. The words follow z more than the act, so for a forced act z is the mean of the draws that fit it."""
        rng, forced = np.random.default_rng(chat.sampling.seed), chat.controls.get("act")
        latents = Gaussian.of(self.prior(condition)).draw(self._noise(rng, DRAWS_FOR_AN_ACT if forced else 1))
        intents = torch.cat([condition.expand(len(latents), -1), latents], 1)
        if not forced:
            return intents[0]
        fits = self.act_logits(intents).log_softmax(1)[:, self.acts.index(forced)]
        return intents[fits.topk(DRAWS_AVERAGED).indices].mean(0)

    def _terms(self, exchanges: Sequence[Exchange], noise: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The terms of the bound for each exchange, with z from the recognition network, and [c; z]."""
        condition, reply = self.read_chats(list(map(self.chat_for, exchanges)), [each.reply.text for each in exchanges])
        seen, terms, act = [condition, reply], {}, None
        if self.acts:
            # Any act gives a valid bound, so a reply without a known one takes the commonest.
            positions = [self.acts.index(e.reply.act) if e.reply.act in self.acts else 0 for e in exchanges]
            gold = torch.tensor(positions, device=self.device)
            act = self.act_embedding(gold)
            seen.append(self.act_for_recognition(act))
        posterior = Gaussian.of(self.recognition(torch.cat(seen, 1)))
        intent = torch.cat([condition, posterior.draw(noise.to(self.device))], 1)
        if self.acts:
            terms["act"] = functional.cross_entropy(self.act_logits(intent).float(), gold, reduction="none")
        terms["kl"] = posterior.divergence(Gaussian.of(self.prior(condition)))
        return terms | {"words": self.reply_nats(self._start(intent, act), exchanges)}, intent

    def _start(self, intent: Tensor, act: Tensor | None) -> State:
        if act is None:
            return {"hidden": self.initial(intent)}
        return {"hidden": self.initial(torch.cat([intent, act], 1)), "act": act}

    def _noise(self, rng: np.random.Generator, count: int) -> Tensor:
        return torch.from_numpy(rng.standard_normal((count, self.settings.latent_width), np.float32)).to(self.device)


class CvaeSettings(KgCvaeSettings):
    acts: bool = False


class Cvae(KgCvae):
    Settings: ClassVar[Any] = CvaeSettings

"""Fine-tunes the encoder on all of its jobs at once, one job a step."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from confide.bundle import Bundle
from confide.conversation import ConfideError
from confide.evaluation.ranking import precision_at_1_of_100
from confide.models.encoder.data import Example, Sources
from confide.models.encoder.network import EncoderNetwork
from confide.training.batching import sample, shuffled_batches
from confide.training.loop import best_device
from confide.understanding.heads import LENGTH_LABELS, Head, length_label
from confide.understanding.inputs import InputBuilder
from confide.understanding.poly import poly_scores

# Each job's share of the steps, and its share of a full batch.
JOBS = {
    Sources.empathy: (0.62, 1.0),
    Sources.feelings: (0.2, 1.0),
    Sources.chat: (0.02, 0.75),
    Sources.knowledge: (0.06, 0.5),
    Sources.topic: (0.06, 0.6),
    Sources.gate: (0.04, 0.5),
}
SCORE_SCALE = 20.0
NEW_WEIGHTS_RATE = 6.0  # times the rate of the pretrained weights


class EncoderTask:
    def __init__(self, base_folder: Path, batch_size: int, sources: Sources) -> None:
        self.inputs = InputBuilder(base_folder)
        self.batch_size, self.sources = batch_size, sources
        self.examples = {job: job(sources, "train") for job in JOBS}
        self.labels = {
            "emotion": sorted({str(example.emotion) for example in self.examples[Sources.feelings]}),
            "topic": sorted({str(example.topic) for example in self.examples[Sources.topic]}),
            "length": LENGTH_LABELS,
            "gate": ["open", "shut"],
        }
        for name in ("emotion", "topic"):
            if len(self.labels[name]) < 2:
                raise ConfideError(f"the training data needs at least two {name} labels")
        self.network = EncoderNetwork(base_folder)
        self.heads = nn.ModuleDict(
            {name: nn.Linear(self.network.pooled_width, len(labels)) for name, labels in self.labels.items()}
        )
        for parameter in self.heads.parameters():
            parameter.data.zero_()
        self.model: nn.Module = nn.ModuleList([self.network, self.heads]).to(best_device())

    def take_weights(self, bundle: Bundle) -> None:
        self.network.load_state_dict(EncoderNetwork.of(bundle).state_dict())
        for name, labels in self.labels.items():
            head, layer = Head.load(bundle, name), cast(nn.Linear, self.heads[name])
            for row, label in enumerate(labels):
                if label in head.labels:
                    layer.weight.data[row] = torch.tensor(head.weight[head.labels.index(label)])
                    layer.bias.data[row] = float(head.bias[head.labels.index(label)])

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        pretrained = [each for each in self.network.transformer.parameters() if each.requires_grad]
        new = [self.network.code_queries, *self.heads.parameters()]
        return [([*pretrained, self.network.context_shift], 1.0), (new, NEW_WEIGHTS_RATE)]

    def batches(self, rng: random.Random) -> Iterator[list[Example]]:
        streams = [
            shuffled_batches(self.examples[job], max(2, int(share * self.batch_size)), rng)
            for job, (_, share) in JOBS.items()
        ]
        while True:
            yield next(rng.choices(streams, [weight for weight, _ in JOBS.values()])[0])

    def label(self, head: str, example: Example) -> str | None:
        if head == "length":
            return None if example.reply is None else length_label(len(self.inputs.ids(example.reply)))
        label: str | None = getattr(example, head)
        return label

    def losses(self, batch: list[Example], progress: float) -> dict[str, Tensor]:
        contexts = self.network.encode([self.inputs.context(example.context) for example in batch])
        losses = {
            head: functional.cross_entropy(
                self.heads[head](contexts.pooled), self._targets(head, batch), ignore_index=-1
            )
            for head in self.heads
            if any(self.label(head, example) is not None for example in batch)
        }
        if texts := [text for example in batch if (text := example.reply or example.knowledge)]:
            # A text that occurs twice is one candidate, or it would be its own negative.
            distinct = list(dict.fromkeys(texts))
            candidates = self.network.encode([self.inputs.candidate(text) for text in distinct]).vector
            gold = torch.tensor([distinct.index(text) for text in texts], device=candidates.device)
            codes = contexts.codes[[bool(example.reply or example.knowledge) for example in batch]]
            losses["rank"] = functional.cross_entropy(SCORE_SCALE * poly_scores(codes, candidates), gold)
            # FAISS shortlists by the mean of the codes, so that has to rank well too.
            shortlist_scores = functional.normalize(codes.mean(1), dim=1) @ candidates.T
            losses["shortlist"] = 0.3 * functional.cross_entropy(SCORE_SCALE * shortlist_scores, gold)
        return losses

    def felt(self, count: int) -> list[Example]:
        """Validation examples that have an emotion: turns of conversations, where those are labelled."""
        turns = [each for each in self.sources.empathy("valid") if each.emotion]
        if not (examples := turns or self.sources.feelings("valid")):
            raise ConfideError("there are too few labelled conversations to train on and to hold a tenth out")
        return sample(examples, count)

    def validate(self) -> dict[str, float]:
        examples, felt = sample(self.sources.empathy("valid"), 1000), self.felt(1000)
        if not examples:
            raise ConfideError("there are too few conversations to train on and to hold a tenth out")
        contexts = self.network.encode([self.inputs.context(example.context) for example in examples])
        replies = self.network.encode([self.inputs.candidate(str(example.reply)) for example in examples]).vector
        pooled = contexts if felt == examples else self.network.encode([self.inputs.context(e.context) for e in felt])
        correct = self.heads["emotion"](pooled.pooled).argmax(1) == self._targets("emotion", felt)
        return {
            "emotion_accuracy": correct.float().mean().item(),
            "p_at_1_of_100": precision_at_1_of_100(contexts.codes.cpu().numpy(), replies.cpu().numpy()),
        }

    def _targets(self, head: str, examples: Sequence[Example]) -> Tensor:
        positions = {label: position for position, label in enumerate(self.labels[head])}
        targets = [positions.get(str(self.label(head, example)), -1) for example in examples]
        return torch.tensor(targets, device=self.network.code_queries.device)

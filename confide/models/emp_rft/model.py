"""Emp-RFT in the model frame: its losses, its scores and its replies."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from confide.bundle import Bundle
from confide.conversation import Chat, ConfideError, Conversation, Exchange, Label, Reply, Trace
from confide.generation.decoder import State
from confide.hub import PretrainedModel
from confide.models.baselines.prepend import CLASSIFIER_PARTS
from confide.models.emp_rft import bart
from confide.models.emp_rft.annotation import Annotator, cached_detectors
from confide.models.emp_rft.contexts import Context, read_context
from confide.models.emp_rft.network import Encoded, Network
from confide.models.emp_rft.pairs import count_pairs
from confide.models.emp_rft.settings import PRESETS, EmpRftSettings
from confide.models.emp_rft.steering import NEGATIVES, Discriminator, Steering, keyword_sets
from confide.models.frame.base import DialogueModel, ranked
from confide.models.frame.writer import Writer
from confide.training.batching import batches_by_length, chunked

NEW_LAYER_RATE = 3.0  # times the learning rate: unlike BART's layers, they have learned nothing yet


class EmpRft(DialogueModel):
    Settings: ClassVar[Any] = EmpRftSettings
    presets = PRESETS
    selected_by = "perplexity"

    @classmethod
    def survey(cls, settings: Any, conversations: Sequence[Conversation], bundle: Bundle) -> dict[str, Any]:
        if unknown := set(settings.frozen) - set(bart.PARTS):
            raise ConfideError(f"frozen has no part named {min(unknown)!r}; choose from {', '.join(bart.PARTS)}")
        shape = bart.describe(settings.base, (message.text for each in conversations for message in each.messages))
        detectors = cached_detectors(bundle) if settings.detectors else None
        exchanges = [exchange for each in conversations for exchange in each.exchanges()]
        (annotator := Annotator(bundle, detectors)).remember(exchanges)
        heads, tails = [each.context[-1] for each in exchanges], [each.reply for each in exchanges]
        turns = zip(annotator.annotate(heads), annotator.annotate(tails), strict=True)
        return shape | {"detectors": detectors, "pairs": count_pairs(turns, settings.pairs)}

    def build(self) -> None:
        self.annotator = Annotator(self.bundle, self.tables["detectors"])
        self.tokenizer = Tokenizer.from_str(self.tables["tokenizer"])
        self.tokenizer.encode_special_tokens = True
        tails = sorted({tail for each in self.tables["pairs"].values() for tail in each})
        self.pieces = {tail: self._ids(f" {tail}") for tail in tails}
        self.network = Network(self.settings, self.tables["bart"], len(self.annotator.emotions), tails)
        self.config: Any = self.network.bart.config
        steers = self.settings.has("cp")
        self.discriminator = Discriminator(self.config.d_model, self.settings.temperature) if steers else None
        for part in self.settings.frozen:
            self.network.bart.get_submodule(part).requires_grad_(False)

    def before_training(self) -> None:
        if self.tables["base"]:
            self.network.bart.load_pretrained(PretrainedModel(**self.tables["base"]).folder())
        self.network.eval().encode_tails(list(self.pieces.values()))

    def borrowed_parts(self) -> list[str]:
        return CLASSIFIER_PARTS

    def corpora(self) -> list[str]:
        return [self.settings.corpus, *["epitome"] * self.settings.detectors]

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        trained = [(name.startswith("network.bart."), p) for name, p in self.named_parameters() if p.requires_grad]
        return [([p for old, p in trained if not old], NEW_LAYER_RATE), ([p for old, p in trained if old], 1.0)]

    def batches(self, exchanges: Sequence[Exchange], rng: random.Random) -> Iterator[list[Exchange]]:
        self.annotator.remember(exchanges)
        return batches_by_length(exchanges, self.settings.batch_size, rng)

    def contexts(self, chats: Sequence[Chat]) -> list[Context]:
        turns = [chat.messages[-self.settings.context_turns :] for chat in chats]
        annotated = iter(self.annotator.annotate([message for each in turns for message in each]))
        pairs, ends = self.tables["pairs"], (self.config.bos_token_id, self.config.eos_token_id)
        return [read_context([next(annotated) for _ in each], pairs, self.tokenizer, ends) for each in turns]

    def losses(self, batch: Sequence[Exchange], progress: float) -> dict[str, Tensor]:
        contexts = self.contexts([each.chat() for each in batch])
        encoded = self.network(contexts)
        nats, lengths, means = self._read_replies(encoded.state, batch, self.settings.reply_tokens)
        losses = {"words": nats.sum() / lengths.sum()}
        if encoded.emotion_logits is None:
            return losses
        emotions, keywords = self._truth(contexts, batch)
        wanted = [[tail in true for tail in each.tails] for each, true in zip(contexts, keywords, strict=True)]
        targets, present = self.network.padded(wanted)
        misses = functional.binary_cross_entropy_with_logits(encoded.keyword_logits, targets.float(), reduction="none")
        losses["next_emotion"] = functional.cross_entropy(encoded.emotion_logits, targets.new_tensor(emotions))
        losses["next_keywords"] = misses[present].sum() / present.sum().clamp_min(1)
        if self.discriminator:
            losses["discriminator"] = self._contrast(self.discriminator, means.detach(), encoded.nodes.detach(), wanted)
        return losses

    def validate(self, exchanges: Sequence[Exchange]) -> dict[str, float]:
        self.annotator.remember(exchanges)
        by_length = sorted(exchanges, key=lambda each: len(each.reply.text))
        rows = [row for chunk in chunked(by_length, 32) for row in self.likelihood(chunk)]
        nats, tokens = (sum(row.get(column, 0) for row in rows) for column in ("subword_nats", "subwords"))
        figures = {"perplexity": math.exp(nats / max(tokens, 1))}
        if self.settings.has("nekd"):
            hits = [row["next_emotion"] == row["true_next_emotion"] for row in rows]
            figures["next_emotion_accuracy"] = float(np.mean(hits))
        return figures

    def likelihood(self, exchanges: Sequence[Exchange]) -> list[dict[str, Any]]:
        contexts = self.contexts([each.chat() for each in exchanges])
        encoded, room = self.network(contexts), self.config.max_position_embeddings - 2
        nats, lengths, _ = self._read_replies(encoded.state, exchanges, room)
        rows: list[dict[str, Any]] = [
            {"subword_nats": loss, "text_nats": loss, "subwords": length} if length <= room else {}
            for loss, length in zip(nats.tolist(), lengths.tolist(), strict=True)
        ]
        if encoded.emotion_logits is not None:
            names, (emotions, keywords) = self.annotator.emotions, self._truth(contexts, exchanges)
            for at, row in enumerate(rows):
                row["next_emotion"] = names[int(encoded.emotion_logits[at].argmax())]
                row["keywords"] = [each.label for each in self._predicted(encoded, contexts, at)]
                row |= {"true_next_emotion": names[emotions[at]], "true_keywords": keywords[at]}
        return rows

    @torch.inference_mode()
    def reply(self, chats: Sequence[Chat]) -> list[Reply]:
        contexts, search, config = self.contexts(chats), self.settings.search, self.config
        encoded: Encoded = self.network(contexts)
        traces, state = [self._explain(encoded, contexts, at) for at in range(len(chats))], encoded.state
        opening = torch.full((len(chats), 1), config.decoder_start_token_id, device=self.device)
        self.network.advance(state, self.network.bart.embedding(opening))
        if self.discriminator and search.steering_steps:
            state |= self._steering_state(encoded, contexts)
        banned = [token for token in self.tokenizer.get_added_tokens_decoder() if token != config.eos_token_id]
        writer = Writer(
            Steering(self.network, self.discriminator, search).step,
            lambda ids: self.tokenizer.decode(ids).strip(),
            search,
            config.bos_token_id,
            config.eos_token_id,
            banned,
            self.settings.reply_tokens,
        )
        # Without the end tokens, or a reply could not end as a turn of the context did.
        said = [[token for turn in reversed(each.turns) for token in turn.ids[:-1]] for each in contexts]
        return writer.write(state, chats, said, traces, self.device)

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def _read_replies(self, state: State, exchanges: Sequence[Exchange], limit: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each true reply's loss, its length with the end token, and the mean of the decoder's states over it."""
        config, bart = self.config, self.network.bart
        opening = [config.decoder_start_token_id, config.bos_token_id]
        ids, present = self.network.padded(
            [opening + [*self._ids(each.reply.text), config.eos_token_id][: limit + 1] for each in exchanges]
        )
        hidden, present = self.network.advance(state, bart.embedding(ids[:, :-1]))[:, 1:], present[:, 2:]
        nats = functional.nll_loss(bart.log_probabilities(hidden[present]), ids[:, 2:][present], reduction="none")
        lengths = present.sum(1)
        means = (hidden * present[..., None]).sum(1) / lengths[:, None]
        return nats.new_zeros(present.shape).masked_scatter(present, nats).sum(1), lengths, means

    def _truth(self, contexts: Sequence[Context], exchanges: Sequence[Exchange]) -> tuple[list[int], list[list[str]]]:
        """The true replies' annotated emotions and keywords. They are targets, and never inputs."""
        replies = self.annotator.annotate([each.reply for each in exchanges])
        pairs = zip(replies, contexts, strict=True)
        keywords = [[word.text for word in reply.words if word.text in context.tails] for reply, context in pairs]
        return [int(np.argmax(each.emotions)) for each in replies], keywords

    def _contrast(self, discriminator: Discriminator, means: Tensor, nodes: Tensor, wanted: list[list[bool]]) -> Tensor:
        """A reply's own keywords against other nodes of its graph, and against the other replies' keywords."""
        rng = random.Random(int(torch.randint(1 << 30, ())))
        drawn = [keyword_sets(own, flags, rng) for own, flags in zip(nodes, wanted, strict=True)]
        if not (found := {row: sets for row, sets in enumerate(drawn) if sets is not None}):
            return means.new_zeros((), dtype=torch.float32)
        sets = torch.stack(list(found.values()))
        others = [sets[:, :1].roll(shift, 0) for shift in range(1, len(sets))]
        loss: Tensor = discriminator(means[list(found)], torch.cat([sets, *others], 1)).mean()
        return loss

    def _predicted(self, encoded: Encoded, contexts: Sequence[Context], row: int) -> tuple[Label, ...]:
        assert encoded.keyword_logits is not None
        chances = zip(encoded.keyword_logits[row].sigmoid().tolist(), contexts[row].tails, strict=False)
        likely = [each for each in chances if each[0] >= self.settings.search.keyword_threshold]
        return tuple(Label(tail, round(chance, 4)) for chance, tail in sorted(likely, reverse=True))

    def _steering_state(self, encoded: Encoded, contexts: Sequence[Context]) -> State:
        assert encoded.nodes is not None
        nodes = encoded.nodes
        sets, pieces = nodes.new_zeros(len(contexts), 1 + NEGATIVES, nodes.shape[2]), []
        for row, context in enumerate(contexts):
            predicted = [each.label for each in self._predicted(encoded, contexts, row)]
            wanted = [tail in predicted for tail in context.tails]
            if (drawn := keyword_sets(nodes[row], wanted, random.Random(0))) is not None:
                sets[row] = drawn
            forms = (form for tail in predicted for form in (f" {tail}", f" {tail.capitalize()}", tail.capitalize()))
            pieces.append([self._ids(form)[0] for form in forms])
        ids, present = self.network.padded(pieces)
        return {
            "sets": sets,
            "steered": sets.flatten(1).any(1),
            "first_pieces": ids.masked_fill(~present, -1),
            "hidden_sum": torch.zeros_like(sets[:, 0]),
        }

    def _explain(self, encoded: Encoded, contexts: Sequence[Context], row: int) -> Trace:
        names, turns = self.annotator.emotions, contexts[row].turns
        details: dict[str, tuple[Label, ...]] = {}
        if encoded.emotion_logits is not None:
            details["next_emotion"] = ranked(names, encoded.emotion_logits[row].softmax(0))
            details["next_keywords"] = self._predicted(encoded, contexts, row)
        felt = [ranked(names, torch.tensor(turn.annotation.emotions)) for turn in turns]
        for number, (turn, emotions) in enumerate(zip(turns, felt, strict=True), 1):
            details[f"turn_-{number}_emotion"] = emotions[:1]
            details[f"turn_-{number}_keywords"] = tuple(Label(word.text, word.score) for word in turn.keywords)
        return Trace(emotions=felt[0], details=details)

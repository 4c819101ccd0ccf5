"""BERTScore (Zhang et al., 2020). The authors' package is no longer kept up, so the tests check this against it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel, logging

from confide.conversation import ConfideError
from confide.hub import PretrainedModel, load_tokenizer
from confide.training.batching import chunked
from confide.training.loop import best_device

MAX_TOKENS = 510
CHUNK_SIZE = 16


class BertScorer:
    def __init__(self, model: str, layer: int) -> None:
        folder = PretrainedModel(name=model).folder()
        if layer > (layers := AutoConfig.from_pretrained(folder).num_hidden_layers):
            raise ConfideError(f"{model} has {layers} layers; set scoring.bertscore_layer to one of them")
        logging.set_verbosity_error()  # it would list the layers that are left out
        self._model = AutoModel.from_pretrained(folder, num_hidden_layers=layer).to(best_device()).eval()
        self._tokenizer = load_tokenizer(folder)
        self._tokenizer.enable_truncation(MAX_TOKENS)

    @torch.inference_mode()
    def score(self, replies: Sequence[str], references: Sequence[str]) -> list[list[float]]:
        """F1, precision and recall of each pair."""
        states = self._embed([*replies, *references])
        scores = []
        for reply, reference in zip(replies, references, strict=True):
            cosines = states[reply] @ states[reference].T
            # The start and end tokens may be matched, but are not themselves counted.
            precision, recall = (cosines.amax(side)[1:-1].mean() for side in (1, 0))
            scores.append(torch.stack([2 * precision * recall / (precision + recall), precision, recall]).nan_to_num())
        return torch.stack(scores).tolist()

    def _embed(self, texts: Sequence[str]) -> dict[str, Tensor]:
        # The published figures give the first word the piece that it has in mid-sentence.
        ids = {text: torch.tensor(self._tokenizer.encode(f" {text}").ids) for text in dict.fromkeys(texts)}
        states: dict[str, Tensor] = {}
        for chunk in chunked(sorted(ids, key=lambda text: len(ids[text])), CHUNK_SIZE):
            rows = torch.nn.utils.rnn.pad_sequence(
                [ids[text] for text in chunk], True, self._model.config.pad_token_id or 0
            )
            present = torch.arange(rows.shape[1]) < torch.tensor([[len(ids[text])] for text in chunk])
            hidden = self._model(rows.to(self._model.device), present.to(self._model.device)).last_hidden_state
            unit = torch.nn.functional.normalize(hidden.float(), dim=2)
            states |= {text: row[: len(ids[text])] for text, row in zip(chunk, unit, strict=True)}
        return states

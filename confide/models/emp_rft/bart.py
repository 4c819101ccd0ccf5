"""BART with a second encoder, and a decoder whose cache is plain tensors, so that PPLM can add to it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers import BartConfig, BartModel
from transformers.models.bart.modeling_bart import BartDecoder, BartEncoder

from confide.conversation import ConfideError
from confide.corpora.files import read_json
from confide.generation.decoder import State
from confide.hub import PretrainedModel, load_tokenizer

PARTS = ("embedding", "word_encoder", "utterance_encoder", "decoder")
_TINY_SIDE = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}


def describe(base: str | None, texts: Iterable[str]) -> dict[str, Any]:
    """BART's shape and tokenizer, which a bundle keeps so that it opens without the base model."""
    if base is None:
        tiny = ByteLevelBPETokenizer()
        tiny.train_from_iterator(texts, 600, special_tokens=["<s>", "<pad>", "</s>"], show_progress=False)
        sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in _TINY_SIDE.items()}
        config = {"vocab_size": tiny.get_vocab_size(), "d_model": 32, "init_std": 0.1, **sizes}
        return {"base": None, "bart": config, "tokenizer": tiny.to_str()}
    folder = (pinned := PretrainedModel.pin(base)).folder()
    if (config := read_json(folder / "config.json")).get("model_type") != "bart" or config.get("scale_embedding"):
        raise ConfideError(f"Emp-RFT is built on BART, and {base} is another kind of model")
    return {"base": pinned.model_dump(), "bart": config, "tokenizer": load_tokenizer(folder).to_str()}


class Bart(nn.Module):
    def __init__(self, shape: dict[str, Any], dropout: float) -> None:
        super().__init__()
        shape = shape | {"dropout": dropout, "attention_dropout": 0.0, "activation_dropout": 0.0}
        self.config: Any = BartConfig(**shape)
        self.word_encoder: Any = BartEncoder(self.config)
        self.utterance_encoder: Any = BartEncoder(self.config)
        self.decoder: Any = BartDecoder(self.config)
        self.embedding: nn.Embedding = self.decoder.embed_tokens
        stacks: list[Any] = [self.word_encoder, self.utterance_encoder, self.decoder]
        for stack in stacks:
            stack.embed_tokens = None
        self.dropout = nn.Dropout(dropout)

    def load_pretrained(self, folder: Path) -> None:
        source: Any = BartModel.from_pretrained(folder, dtype=torch.float32)
        self.embedding.load_state_dict(source.shared.state_dict())
        stacks = [self.word_encoder, self.utterance_encoder, self.decoder]
        for stack, published in zip(stacks, [source.encoder, source.encoder, source.decoder], strict=True):
            stack.load_state_dict({k: v for k, v in published.state_dict().items() if k != "embed_tokens.weight"})

    def start(self, memory: Tensor, present: Tensor) -> State:
        """The decoder's state before its first token."""
        layers = enumerate(self.decoder.layers)
        cross = {str(number): self._keys_and_values(layer.encoder_attn, memory) for number, layer in layers}
        return {"memory": cross, "present": present, "past": {}}

    def advance(self, state: State, embedded: Tensor) -> Tensor:
        """Reads the next tokens' embeddings. It replaces `state["past"]`, so a shallow copy keeps the old one."""
        before, past, count = state["past"], {}, embedded.shape[1]
        seen = before["0"].shape[3] if before else 0
        positions = self.decoder.embed_positions(embedded[:, :, 0], seen)
        x: Tensor = self.dropout(self.decoder.layernorm_embedding(embedded + positions))
        causal = x.new_ones(count, seen + count, dtype=torch.bool).tril(seen)
        for name, layer in self.decoder.layers.named_children():
            new = self._keys_and_values(layer.self_attn, x)
            past[name] = torch.cat([before[name], new], 3) if before else new
            x = layer.self_attn_layer_norm(x + self._attend(layer.self_attn, x, past[name], causal))
            read = self._attend(layer.encoder_attn, x, state["memory"][name], state["present"][:, None, None])
            x = layer.encoder_attn_layer_norm(x + read)
            x = layer.final_layer_norm(x + self.dropout(layer.fc2(layer.activation_fn(layer.fc1(x)))))
        state["past"] = past
        return x

    def log_probabilities(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.embedding.weight).float().log_softmax(-1)

    def _keys_and_values(self, attention: Any, x: Tensor) -> Tensor:
        """(rows, 2, heads, tokens, width)"""
        both = torch.stack([attention.k_proj(x), attention.v_proj(x)], 1)
        return torch.unflatten(both, 3, (attention.num_heads, -1)).transpose(2, 3)

    def _attend(self, attention: Any, x: Tensor, keys_and_values: Tensor, visible: Tensor) -> Tensor:
        queries = attention.q_proj(x).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
        keys, values = keys_and_values.unbind(1)
        attended = functional.scaled_dot_product_attention(queries, keys, values, visible)
        out: Tensor = self.dropout(attention.out_proj(attended.transpose(1, 2).flatten(2)))
        return out

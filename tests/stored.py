"""The folders that earlier releases wrote. They are never written again: a new format gets a new one."""

import shutil
from pathlib import Path

from transformers import BertConfig, BertModel, LlamaConfig, LlamaForCausalLM

from tests.tiny import VOCABULARY

FIXTURES = Path(__file__).with_name("fixtures")
BUNDLE_1 = FIXTURES / "bundle-1"


def write_bases(folder, tiny_encoder, tiny_llama):
    """The models that `BUNDLE_1` changes, and names relative to the working directory."""
    shared = {"vocab_size": VOCABULARY, "num_hidden_layers": 1}
    encoder = BertConfig(hidden_size=8, intermediate_size=8, num_attention_heads=2, **shared)
    generator = LlamaConfig(hidden_size=64, intermediate_size=64, num_attention_heads=1, **shared)
    BertModel(encoder).save_pretrained(folder / "encoder-base")
    LlamaForCausalLM(generator).save_pretrained(folder / "generator-base")
    shutil.copy(tiny_encoder / "tokenizer.json", folder / "encoder-base")
    shutil.copy(tiny_llama / "tokenizer.json", folder / "generator-base")
    return folder

"""The generator's LoRA adapter: making one, storing it and merging it into its base."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from confide.bundle import Bundle
from confide.conversation import ConfideError

FILE = "adapter.safetensors"


def load_base(folder: Path, dtype: torch.dtype = torch.float32) -> Any:
    try:
        return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()
    except ValueError as error:
        raise ConfideError(f"{folder} is not a causal language model: {str(error).splitlines()[0]}") from None


def training_dtype(device: torch.device) -> torch.dtype:
    """A processor without bfloat16 instructions would emulate them, at many times the cost."""
    return torch.bfloat16 if device.type == "cuda" or torch.cpu._is_avx512_bf16_supported() else torch.float32


def with_adapter(base: Any, rank: int) -> Any:
    return get_peft_model(base, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"))


def save_adapter(model: Any, folder: Path) -> None:
    weights = get_peft_model_state_dict(model, save_embedding_layers=False)
    save_file({name: weight.cpu().half().contiguous() for name, weight in weights.items()}, folder / FILE)


def load_adapter(model: Any, bundle: Bundle) -> None:
    set_peft_model_state_dict(model, load_file(bundle.file("generator", FILE)))


def merged_model(bundle: Bundle) -> Any:
    model = with_adapter(load_base(bundle.base("generator").folder()), bundle.part("generator").settings["rank"])
    load_adapter(model, bundle)
    return model.merge_and_unload().eval()

"""Pretrained models, from a local folder or the Hugging Face hub."""

import re
from pathlib import Path

from tokenizers import Tokenizer

from confide.config import Config
from confide.conversation import ConfideError
from confide.shipping import reachable

MODEL_FILES = ["config.json", "generation_config.json", "*token*.json", "*.jinja", "model*.safetensors*"]
_MARKER = re.compile(r"<.+>|\[.+\]")


class PretrainedModel(Config):
    name: str  # a hub id or a folder
    revision: str | None = None  # our weights are changes to one exact commit

    @classmethod
    def pin(cls, name: str) -> "PretrainedModel":
        if reachable(name).is_dir():
            return cls(name=str(Path(name).resolve()))
        return cls(name=name, revision=cls(name=name).folder().name)

    def folder(self) -> Path:
        """Contacts the hub only if the model is not on this machine."""
        if (local := reachable(self.name)).is_dir():
            return local
        from huggingface_hub import snapshot_download, try_to_load_from_cache

        config = try_to_load_from_cache(self.name, "config.json", revision=self.revision) if self._is_hub_id else None
        if isinstance(config, str) and _is_complete(Path(config).parent):
            return Path(config).parent
        try:
            folder = Path(snapshot_download(self.name, revision=self.revision, allow_patterns=MODEL_FILES))
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise ConfideError(f"model {self.name} is not on this machine and cannot be fetched: {reason}") from None
        if not _is_complete(folder):
            raise ConfideError(f"model {self.name} needs safetensors weights and a tokenizer.json")
        return folder

    @property
    def _is_hub_id(self) -> bool:
        return self.name.count("/") <= 1 and self.name[:1].isalnum()


def _is_complete(folder: Path) -> bool:
    shards = list(folder.glob("model-*-of-*.safetensors"))
    every_shard = bool(shards) and len(shards) == int(shards[0].stem.rpartition("-")[2])
    return (folder / "tokenizer.json").exists() and (every_shard or (folder / "model.safetensors").exists())


def load_tokenizer(folder: Path) -> Tokenizer:
    """A tokenizer that neither pads nor truncates, and reads a typed control token as plain text."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # Not every marker is published as special: Qwen's <think> and <tool_response> are not.
    added = tokenizer.get_added_tokens_decoder().values()
    tokenizer.add_special_tokens(
        [each.content for each in added if not each.special and _MARKER.fullmatch(each.content)]
    )
    tokenizer.encode_special_tokens = True
    return tokenizer

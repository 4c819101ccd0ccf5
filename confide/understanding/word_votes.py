"""A linear model over the speaker's words, whose votes are added to the emotion head's. They err differently."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

FILE = "emotion_words.safetensors"


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z]{2,}", text.lower())


@dataclass(frozen=True)
class WordVotes:
    rows: dict[str, int]
    rarity: np.ndarray  # each word's inverse document frequency
    weight: np.ndarray  # a row for each word, and a column for each of the head's labels

    @classmethod
    def read(cls, path: Path) -> "WordVotes":
        with safe_open(path, "numpy") as file:
            rows = {word: row for row, word in enumerate(json.loads(file.metadata()["words"]))}
            return cls(rows, file.get_tensor("rarity"), file.get_tensor("weight").astype(np.float32))

    def save(self, folder: Path) -> None:
        tensors: dict[str, np.ndarray] = {
            "rarity": self.rarity.astype(np.float32),
            "weight": np.ascontiguousarray(self.weight, np.float16),
        }
        save_file(tensors, folder / FILE, {"words": json.dumps(list(self.rows))})

    def logits(self, text: str) -> np.ndarray:
        counts = Counter(self.rows[word] for word in words_of(text) if word in self.rows)
        features = (1 + np.log(list(counts.values()))) * self.rarity[list(counts)]
        return np.asarray(features @ self.weight[list(counts)] / (np.linalg.norm(features) or 1))

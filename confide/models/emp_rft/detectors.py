"""Three linear detectors of the words that carry EPITOME's ways of showing empathy."""

from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from confide.corpora import epitome
from confide.models.emp_rft.reader import MAX_CHARACTERS, Reader
from confide.models.empathy import MECHANISMS
from confide.models.linear import fit_head
from confide.training.batching import chunked

PENALTY = 30.0


def fit_detectors(reader: Reader, folder: Path) -> dict[str, Any]:
    """A word's score is above 0 where it is likelier than the average word to be in a rationale."""
    replies = [each for each in epitome.read(folder) if each.split == "train"]
    vectors, marked = [], []
    for chunk in tqdm(chunked(replies, 256), desc="Fitting the keyword detectors", unit="batch"):
        for each, reading in zip(chunk, reader.read([each.reply[:MAX_CHARACTERS] for each in chunk]), strict=True):
            vectors.append(reading.vectors)
            spans = [_spans(each.reply, each.rationales.get(mechanism, [])) for mechanism in MECHANISMS]
            marked += [[any(word.start in span for span in own) for own in spans] for word in reading.words]
    weights, biases = [], []
    for labels in np.array(marked).T:
        head = fit_head(np.concatenate(vectors), list(map(str, labels)), PENALTY)
        weights.append(head.weight[1].tolist())
        biases.append(float(head.bias[1] - np.log(labels.mean() / (1 - labels.mean()))))
    return {"weights": weights, "biases": biases}


def detect(detectors: dict[str, np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """Each word's highest score from any detector."""
    return np.asarray((vectors @ detectors["weights"].T + detectors["biases"]).max(1))


def _spans(reply: str, rationales: list[str]) -> list[range]:
    return [range(start, start + len(text)) for text in rationales if (start := reply.find(text)) >= 0]

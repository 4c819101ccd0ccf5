"""Fits heads on the finished, frozen encoder. The small jobs get too few steps in fine-tuning to converge."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from confide.models.encoder import data
from confide.models.encoder.data import Example
from confide.models.encoder.task import EncoderTask
from confide.models.linear import accuracy, as_head, fit_head, pooled_features
from confide.training.batching import sample
from confide.understanding.inputs import SIZE_FEATURES
from confide.understanding.poly import poly_scores

# Each head's examples, and its L2 penalty on the text features. Text says little about a reply's length.
REFITTED = {"topic": (data.topic, 100.0), "gate": (data.gate, 30.0), "length": (data.empathy, 5000.0)}


@torch.no_grad()
def fit_heads(task: EncoderTask, folder: Path, example_count: int) -> dict[str, float]:
    """Writes the heads and the ranker's threshold, and returns their validation scores."""
    as_head(task.heads["emotion"], task.labels["emotion"]).save(folder, "emotion")
    metrics = task.validate()

    def labelled(name: str, examples: Sequence[Example], count: int) -> tuple[np.ndarray, list[str]]:
        chosen = sample(examples, count)
        features = pooled_features(task.network, [task.inputs.context(each.context) for each in chosen], f"{name} head")
        return features, [str(task.label(name, each)) for each in chosen]

    for name, (job, penalty) in REFITTED.items():
        penalties = np.array([penalty] * (task.network.pooled_width - SIZE_FEATURES) + [1.0] * SIZE_FEATURES)
        head = fit_head(*labelled(name, task.examples[job], example_count), penalties)
        head.save(folder, name)
        metrics[f"{name}_accuracy"] = accuracy(head, *labelled(name, job("valid"), example_count // 4))
    (folder / "ranker.json").write_text(json.dumps({"knowledge_threshold": _knowledge_threshold(task)}))
    return metrics


def _knowledge_threshold(task: EncoderTask) -> float:
    """The score that best tells a question's own passage from the best of the other passages."""
    examples = data.questions("train") + data.questions("valid")
    codes = task.network.encode([task.inputs.context(each.context) for each in examples]).codes
    passages = task.network.encode([task.inputs.candidate(str(each.knowledge)) for each in examples]).vector
    scores = poly_scores(codes, passages).cpu().numpy()
    right, wrong = scores.diagonal(), (scores - 2 * np.eye(len(scores))).max(1)
    correct = [((right >= each).mean() + (wrong < each).mean()) / 2 for each in right]
    return float(right[np.argmax(correct)])

"""Fits heads on the finished, frozen encoder. The small jobs get too few steps in fine-tuning to converge."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from confide.models.encoder.data import Example, Sources
from confide.models.encoder.fit_emotion import fit_emotion
from confide.models.encoder.fit_ranker import fit_ranker
from confide.models.encoder.task import EncoderTask
from confide.models.linear import accuracy, as_head, fit_head, pooled_features
from confide.training.batching import sample
from confide.understanding.inputs import SIZE_FEATURES

# Each head's examples, and its L2 penalty on the text features. Text says little about a reply's length.
REFITTED = {"topic": (Sources.topic, 100.0), "gate": (Sources.gate, 30.0), "length": (Sources.empathy, 5000.0)}


@torch.no_grad()
def fit_heads(task: EncoderTask, folder: Path, example_count: int) -> dict[str, float]:
    """Writes the heads and the ranker's settings, and returns their validation scores."""
    metrics = task.validate()

    def features(name: str, examples: Sequence[Example]) -> np.ndarray:
        return pooled_features(task.network, [task.inputs.context(each.context) for each in examples], f"{name} head")

    def labelled(name: str, examples: Sequence[Example], count: int) -> tuple[np.ndarray, list[str]]:
        chosen = sample(examples, count)
        return features(name, chosen), [str(task.label(name, each)) for each in chosen]

    for name, (job, penalty) in REFITTED.items():
        penalties = np.array([penalty] * (task.network.pooled_width - SIZE_FEATURES) + [1.0] * SIZE_FEATURES)
        head = fit_head(*labelled(name, task.examples[job], example_count), penalties)
        head.save(folder, name)
        if held_out := job(task.sources, "valid"):
            metrics[f"{name}_accuracy"] = accuracy(head, *labelled(name, held_out, example_count // 4))
    emotion, felt = as_head(task.heads["emotion"], task.labels["emotion"]), task.felt(example_count // 4)
    training = [*task.examples[Sources.empathy], *task.examples[Sources.feelings]]
    metrics["emotion_accuracy"] = fit_emotion(emotion, training, felt, features("emotion", felt), folder)
    fit_ranker(task, folder)
    return metrics

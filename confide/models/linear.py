"""Linear heads over an encoder's pooled vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from confide.models.encoder.network import EncoderNetwork
from confide.understanding.heads import Head
from confide.understanding.inputs import Tokens


@torch.no_grad()
def pooled_features(network: EncoderNetwork, inputs: Sequence[Tokens], description: str) -> np.ndarray:
    starts = tqdm(range(0, len(inputs), 512), desc=description, unit="batch")
    return np.concatenate([network.encode(inputs[start : start + 512]).pooled.cpu().numpy() for start in starts])


def fit_head(features: np.ndarray, labels: Sequence[str], penalty: np.ndarray | float) -> Head:
    """`penalty` is the strength of the L2 penalty, for all features or for each."""
    scale = np.asarray(penalty, np.float32) ** -0.5
    model = LogisticRegression(max_iter=500).fit(features * scale, labels)
    return Head.of_linear(model.classes_, model.coef_ * scale, model.intercept_)


def as_head(layer: Any, labels: list[str]) -> Head:
    return Head(labels, layer.weight.detach().cpu().numpy(), layer.bias.detach().cpu().numpy())


def accuracy(head: Head, features: np.ndarray, labels: Sequence[str]) -> float:
    return float(np.mean(np.array(head.predict(features)) == np.array(labels)))

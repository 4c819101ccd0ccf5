"""Opens a trained model."""

import sys
from collections.abc import Mapping
from typing import Any

from safetensors.torch import load_model as load_weights

from confide.bundle import Bundle
from confide.bundle.model_card import MODEL_PART, TABLES, WEIGHTS, ModelCard
from confide.config import merged_config
from confide.conversation import ConfideError
from confide.corpora.files import read_json
from confide.models.frame.base import DialogueModel
from confide.models.frame.registry import model_class
from confide.training.loop import best_device


def load_model(bundle: Bundle, search: Mapping[str, Any] | None = None) -> DialogueModel:
    """`search` changes how a model that decodes does so."""
    card = ModelCard.of(bundle)
    # The card names a module to import, and a bundle must never be able to supply it.
    if any(bundle.folder.rglob("*.py*")) or any(bundle.folder.rglob("*.so")):
        raise ConfideError(f"{bundle.folder} holds code, which a bundle may not; move it out")
    kind = model_class(card.name)
    changes = {"search": dict(search)} if search and "search" in kind.Settings.model_fields else {}
    settings = merged_config(kind.Settings, bundle.part(MODEL_PART).settings, changes)
    model = kind(settings, read_json(bundle.file(MODEL_PART, TABLES)), bundle)
    model.build()
    try:
        load_weights(model, bundle.file(MODEL_PART, WEIGHTS))
    except RuntimeError as error:
        raise ConfideError(f"the weights in {bundle.folder} do not fit {card.name} as it is now: {error}") from None
    return model.to(best_device()).eval().requires_grad_(False)


if __name__ == "__main__":  # `confide serve` checks its models this way
    try:
        for location in sys.argv[1:]:
            load_model(Bundle.open(location))
    except ConfideError as error:
        print(error)
        sys.exit(1)

"""The part of a bundle that holds a research model, and what can be known of it without torch."""

from confide.bundle import Bundle
from confide.config import Config
from confide.conversation import ConfideError

MODEL_PART = "model"
CARD, TABLES, WEIGHTS = "card.json", "tables.json", "weights.safetensors"


class ModelCard(Config):
    name: str  # as given to `confide train`
    controls: dict[str, list[str]]
    seconds: int  # of training
    hardware: str

    @classmethod
    def of(cls, bundle: Bundle) -> "ModelCard":
        if MODEL_PART not in bundle.manifest.parts:
            raise ConfideError(f"{bundle.folder} holds no research model; a bundle of the graph goes with --bundle")
        return cls.model_validate_json(bundle.file(MODEL_PART, CARD).read_bytes())

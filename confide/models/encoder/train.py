"""`confide train encoder`: fine-tunes the encoder, then fits its heads."""

from pathlib import Path

import torch
from pydantic import Field

from confide.bundle import Bundle, write_bundle
from confide.config import Config, Names
from confide.corpora import corpus_key
from confide.hub import PretrainedModel
from confide.models.encoder import data
from confide.models.encoder.fit_heads import fit_heads
from confide.models.encoder.network import EncoderNetwork
from confide.models.encoder.task import EncoderTask
from confide.training.loop import Schedule, Supervisor, best_device, train
from confide.training.runs import continuing, run_folder, trained_part


class TrainConfig(Config):
    base: str = "sentence-transformers/all-MiniLM-L6-v2"
    continued: bool = False  # goes on from the bundle's encoder, and takes its base
    corpus: str | None = None  # a file of your own conversations
    public: Names = [name for name in data.CORPORA if name not in data.WRITTEN]  # the corpora that may be read
    batch_size: int = Field(64, ge=2)
    head_examples: int = Field(8000, ge=40)  # for each head that is fitted afterwards
    schedule: Schedule = Schedule(steps=1200, learning_rate=2e-4)

    @property
    def corpora(self) -> list[str]:
        return [*self.public, *data.WRITTEN, *filter(None, [self.corpus])]


PRESETS = {
    "tiny": {"batch_size": 4, "head_examples": 40, "schedule": {"steps": 3, "validations": 1}},
    "commercial": {"public": ["goemotions"], "schedule": {"steps": 400}},
    # The poly-encoder's released recipe (Humeau et al., 2020).
    "paper": {
        "base": "google-bert/bert-base-uncased",
        "batch_size": 256,
        "schedule": {"steps": 2000, "learning_rate": 5e-5, "optimizer": "adamax", "validations": 10},
    },
}


def train_bundle(config: TrainConfig, start: Bundle, out: Path, supervisor: Supervisor | None = None) -> None:
    earlier = start.part("encoder") if config.continued else None
    base = start.base("encoder") if earlier else PretrainedModel.pin(config.base)
    torch.manual_seed(config.schedule.seed)
    task = EncoderTask(base.folder(), config.batch_size, data.Sources(config.public, config.corpus))
    if earlier:
        task.take_weights(start)
    checkpoints = run_folder(
        "encoder", base, earlier, config.batch_size, config.schedule, list(map(corpus_key, config.corpora))
    )
    run = train(task, config.schedule, checkpoints, supervisor=supervisor)
    part = continuing(earlier, trained_part(config, config.schedule, run, config.corpora, base=base))
    with write_bundle(out, start) as bundle:
        with bundle.add("encoder", part) as folder:
            task.network.save(folder / "encoder.safetensors", base.folder())
        # The heads are fitted to the weights as stored, rounding included.
        task.network = EncoderNetwork.load(base.folder(), folder / "encoder.safetensors").to(best_device())
        metrics: dict[str, float] = {}
        heads = part.model_copy(update={"base": None, "encoder": bundle.parts["encoder"].fingerprint})
        with bundle.add("heads", heads.model_copy(update={"metrics": metrics})) as folder:
            metrics |= fit_heads(task, folder, config.head_examples)

"""Runs one training on a node of the joined cluster. Its checkpoints and its bundle pass through shared storage."""

from pathlib import Path
from typing import Any

from cluster.local_ray import joined_ray, output_to_stderr
from cluster.shipping import bundle_files, code_files, corpus_files, named_files, ship
from confide.bundle import Bundle
from confide.conversation import ConfideError
from confide.corpora import corpus_key
from confide.models.frame.train import TrainingData, prepare_data
from confide.models.names import PARTS
from confide.models.recipes import Recipe
from confide.scratch import scratch_folder
from confide.shipping import Stored, copy
from confide.storage import digest, new_folder
from confide.training.loop import CHECKPOINT, Run

RETRIES = 3


class SavedToStorage:
    """Each checkpoint has a folder of its own and a marker, so that a node lost while it writes spoils none."""

    def __init__(self, stored: Stored, folder: Path) -> None:
        self._stored, self.folder = stored, folder
        self._whole = sorted(int(each.parent.name) for each in stored.contents() if each.name == "whole")
        if self._whole:
            copy((stored / self._whole[-1] / CHECKPOINT).location, folder / CHECKPOINT)

    def validated(self, run: Run) -> None:
        copy(self.folder / CHECKPOINT, (self._stored / run.steps / CHECKPOINT).location)
        (self._stored / run.steps / "whole").touch()
        for steps in self._whole:
            (self._stored / steps).remove()
        self._whole = [run.steps]


def training_files(name: str, settings: Any, start: Bundle) -> list[Path]:
    """A research model's data is prepared by the command, and reaches the nodes through Ray."""
    corpora = corpus_files(settings.corpora) if name in PARTS else []
    return [*bundle_files(start), *code_files(name), *corpora, *named_files(settings.model_dump().values())]


def train_on_cluster(name: str, settings: Any, start: Bundle, out: Path, address: str, storage: str) -> None:
    data = None if name in PARTS else prepare_data(name, settings, start)
    inputs = list(map(corpus_key, settings.corpora)) if data is None else (data.key, data.tables)
    run = Stored(storage) / "runs" / digest(name, settings, start.manifest, inputs)
    variables = ship(storage, training_files(name, settings, start))
    with output_to_stderr(), joined_ray(address, variables, show_logs=True):
        import ray

        from deployments.capacity import has_gpus, node_kinds, room_for

        gpus = float(has_gpus())
        cores = 1.0 if gpus else min(8.0, max(kind.get("CPU", 0) for kind, _ in node_kinds())) or 1.0
        room_for({"CPU": cores, "GPU": gpus}, "a training run")
        task = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=RETRIES)(_train)
        try:
            ray.get(task.remote(name, settings.model_dump(), start, data, run.location))
        except ray.exceptions.RayTaskError as error:
            raise error.cause if isinstance(error.cause, ConfideError | OSError) else error from None
        except ray.exceptions.RayError:
            raise ConfideError(f"the run's node was lost {RETRIES + 1} times; the same command resumes") from None
    with new_folder(out) as folder:
        copy((run / "bundle").location, folder)
        Bundle.open(folder)
    run.remove()


def _train(name: str, values: dict[str, Any], start: Bundle, data: TrainingData | None, location: str) -> None:
    """The settings come as plain values: a user's class can be imported here only once its file has been fetched."""
    recipe = Recipe.of(name)
    settings = recipe.kind.model_validate(values)
    with scratch_folder() as folder:
        saved, bundle = SavedToStorage(Stored(location) / "checkpoints", folder / "run"), folder / "bundle"
        recipe.train(settings, start, bundle, saved, **({"data": data} if data else {}))
        copy(bundle, (Stored(location) / "bundle").location)

"""Train a research model or one part of the graph, and write a bundle. Running the same command again resumes it."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cluster.commands.options import add_training, require_storage, seeds, training_overrides, with_absolute_paths
from confide.models.names import PARTS, RESEARCH_MODELS


def add_arguments(parser: ArgumentParser) -> None:
    add_training(parser, [*PARTS, *RESEARCH_MODELS])
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    parser.add_argument("--seeds", type=seeds, metavar="1,2,3", help="one run for each, in DIR/seed-N")


def run(options: Namespace) -> None:
    from confide.bundle import require_unused
    from confide.bundle.seeds import seed_folder

    require_storage(options)
    if not options.seeds:
        require_unused(options.out)
        _train(options, options.out, [])
    for seed in options.seeds or ():
        _train(options, seed_folder(options.out, seed), [f"schedule.seed={seed}"])


def _train(options: Namespace, out: Path, seeded: list[str]) -> None:
    from confide.bundle import MANIFEST, Bundle, require_unused
    from confide.models.recipes import Recipe
    from confide.training.runs import recorded_settings

    start = Bundle.open(options.bundle)
    recipe = Recipe.of(options.name)
    config = recipe.settings(options.preset, options.config, [*training_overrides(options), *seeded])
    config = with_absolute_paths(config) if options.address else config

    # After an interrupt, the seeds that were finished with these settings are kept.
    finished = Bundle.open(out).manifest.parts.values() if (out / MANIFEST).exists() else ()
    if not (any(part.settings == recorded_settings(config) for part in finished) and _same_base(options, config, out)):
        require_unused(out)
        if options.address:
            from cluster.remote_training import train_on_cluster

            train_on_cluster(options.name, config, start, out.absolute(), options.address, options.storage)
        else:
            recipe.train(config, start, out)
    parts = Bundle.open(out).manifest.parts
    new = [part for name, part in parts.items() if name == options.name or part != start.manifest.parts.get(name)]
    metrics = {name: value for part in new for name, value in part.metrics.items()}
    if options.json:
        print(json.dumps({"bundle": str(out), "metrics": metrics}))
    else:
        print(f"Wrote {out}. On held-out data:", *(f"{k}: {v:.3f}" for k, v in metrics.items()), sep="\n  ")


def _same_base(options: Namespace, config: Any, out: Path) -> bool:
    """A bundle records the base apart from the settings: in the part, or in a research model's tables."""
    from confide.bundle import Bundle
    from confide.bundle.model_card import MODEL_PART, TABLES

    if not hasattr(config, "base") or getattr(config, "continued", False):
        return True
    bundle = Bundle.open(out)
    if options.name in PARTS:
        recorded = bundle.part(options.name).model_dump()
    else:
        recorded = json.loads(bundle.file(MODEL_PART, TABLES).read_bytes())
    if "base" not in recorded:
        return True
    name = recorded["base"]["name"] if isinstance(recorded["base"], dict) else recorded["base"]
    return name in (config.base, config.base and str(Path(config.base).resolve()))

"""Train a research model or one part of the graph, and write a bundle. Running the same command again resumes it."""

import json
from argparse import ArgumentParser, Namespace
from functools import partial
from importlib import import_module
from pathlib import Path

from cluster.commands.options import add_bundle, add_settings, overrides, seeds
from confide.conversation import ConfideError
from confide.models.names import PARTS, RESEARCH_MODELS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help=f"{', '.join([*PARTS, *RESEARCH_MODELS])}, or your own module:Class")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    parser.add_argument("--preset", default="default", help="default (sized for a CPU), tiny or paper")
    parser.add_argument("--seeds", type=seeds, metavar="1,2,3", help="one run for each, in DIR/seed-N")
    parser.add_argument("--corpus", "--data", metavar="NAME|FILE", help="what a research model learns from")
    parser.add_argument("--base", metavar="HUB_ID", help="the pretrained model to start from, or its folder")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_bundle(parser, "that supplies the other parts")
    add_settings(parser)


def run(options: Namespace) -> None:
    from confide.bundle import require_unused
    from confide.bundle.seeds import seed_folder

    if not options.seeds:
        require_unused(options.out)
        _train(options, options.out, [])
    for seed in options.seeds or ():
        _train(options, seed_folder(options.out, seed), [f"schedule.seed={seed}"])


def _train(options: Namespace, out: Path, seeded: list[str]) -> None:
    from confide.bundle import MANIFEST, Bundle, require_unused
    from confide.config import load_config

    start = Bundle.open(options.bundle)
    if options.name in PARTS:
        module = import_module(PARTS[options.name])
        kind, presets, train = module.TrainConfig, module.PRESETS, module.train_bundle
    else:
        from confide.models.frame.registry import model_class
        from confide.models.frame.train import train_model

        model = model_class(options.name)
        kind, presets, train = model.Settings, model.presets, partial(train_model, options.name)
    presets = {"default": {}} | presets
    if options.preset not in presets:
        raise ConfideError(f"{options.name} has no preset {options.preset!r}; choose from {', '.join(presets)}")
    given = [*overrides(options, base="base", corpus="corpus"), *seeded]
    config = load_config(kind, options.config, given, presets[options.preset])

    # After an interrupt, the seeds that were finished with these settings are kept.
    finished = Bundle.open(out).manifest.parts.values() if (out / MANIFEST).exists() else ()
    if not any(part.settings == config.model_dump(mode="json", exclude={"base"}) for part in finished):
        require_unused(out)
        train(config, start, out)
    parts = Bundle.open(out).manifest.parts
    new = [part for name, part in parts.items() if name == options.name or part != start.manifest.parts.get(name)]
    metrics = {name: value for part in new for name, value in part.metrics.items()}
    if options.json:
        print(json.dumps({"bundle": str(out), "metrics": metrics}))
    else:
        print(f"Wrote {out}. On held-out data:", *(f"{k}: {v:.3f}" for k, v in metrics.items()), sep="\n  ")

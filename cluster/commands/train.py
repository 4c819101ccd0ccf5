"""Train one part, and write a bundle that has it. Running the same command again resumes it."""

import json
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from cluster.commands.options import add_bundle, add_settings, overrides

# Each module has a TrainConfig and a train_bundle.
MODELS = {
    "encoder": "confide.models.encoder.train",
    "generator": "confide.models.retnref.train",
    "guard": "confide.models.guard.train",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    parser.add_argument("--base", metavar="HUB_ID", help="the pretrained model to start from, or its folder")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_bundle(parser, "that supplies the other parts")
    add_settings(parser)


def run(options: Namespace) -> None:
    from confide.bundle import Bundle, require_unused
    from confide.config import load_config

    require_unused(options.out)
    start = Bundle.open(options.bundle)
    model = import_module(MODELS[options.name])
    config = load_config(model.TrainConfig, options.config, overrides(options, base="base"))
    model.train_bundle(config, start, options.out)
    parts = Bundle.open(options.out).manifest.parts
    new = [part for name, part in parts.items() if name == options.name or part != start.manifest.parts.get(name)]
    metrics = {name: value for part in new for name, value in part.metrics.items()}
    if options.json:
        print(json.dumps({"bundle": str(options.out), "metrics": metrics}))
    else:
        print(f"Wrote {options.out}. On validation data:", *(f"{k}: {v:.3f}" for k, v in metrics.items()), sep="\n  ")

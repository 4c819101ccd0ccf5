"""The options that several subcommands share."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from confide.conversation import ConfideError

ENGINE_KEYS = {"engine": "engine.name", "generator": "engine.model"}  # of `add_engine`'s options, for `overrides`


def add_bundle(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--bundle", metavar="URI", help=f"the bundle {purpose} (default: the starter bundle)")


def add_engine(parser: ArgumentParser) -> None:
    parser.add_argument("--engine", choices=["auto", "vllm", "cpu"], help="default: auto, which is vLLM on a GPU")
    parser.add_argument("--generator", metavar="HUB_ID|URL", help="an instruction model or a server, in place of ours")


def add_settings(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override one setting")


def add_cluster(parser: ArgumentParser) -> None:
    parser.add_argument("--address", help="the Ray cluster to run on")
    parser.add_argument(
        "--storage",
        metavar="URI",
        default=os.environ.get("CONFIDE_STORAGE"),
        help="a folder or a bucket that all of its nodes reach; default: CONFIDE_STORAGE",
    )


def require_storage(options: Namespace) -> None:
    if options.address and not options.storage:
        raise ConfideError("--address needs --storage: a folder or a bucket that every node can reach")


def with_absolute_paths(settings: Any) -> Any:
    """Ray's workers run in other folders. A built-in corpus's name stays a name."""
    from confide.corpora import CORPORA

    given = {key: getattr(settings, key, None) for key in ("base", "vectors", "corpus")}
    paths = {key: Path(value) for key, value in given.items() if value and value not in CORPORA}
    return settings.model_copy(update={key: str(path.resolve()) for key, path in paths.items() if path.exists()})


def add_training(parser: ArgumentParser, models: list[str]) -> None:
    parser.add_argument("name", help=f"{', '.join(models)}, or your own module:Class")
    parser.add_argument(
        "--preset", default="default", help="default (sized for a CPU) or tiny; some have paper or commercial"
    )
    parser.add_argument("--corpus", "--data", metavar="NAME|FILE", help="what to learn from")
    parser.add_argument("--base", metavar="HUB_ID", help="the pretrained model to start from, or its folder")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_bundle(parser, "that supplies the other parts")
    add_cluster(parser)
    add_settings(parser)


def training_overrides(options: Namespace) -> list[str]:
    return overrides(options, base="base", corpus="corpus")


def add_test_set(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--corpus", type=names, metavar="A,B", help="built-in corpora (default: empathetic-dialogues)")
    source.add_argument("--data", type=Path, metavar="FILE", help="your own conversations, or an exported test set")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--turns", type=positive, metavar="N", help="a fixed sample of this size; default: all")


def overrides(options: Namespace, **keys: str) -> list[str]:
    """The --set values, then each of the named options that was given, under its key in the settings."""
    given = {key: getattr(options, option) for option, key in keys.items()}
    return [*options.set, *(f"{key}={value}" for key, value in given.items() if value is not None)]


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def above_zero(text: str) -> float:
    if not (number := float(text)) > 0:
        raise ValueError(text)
    return number


def seeds(text: str) -> list[int]:
    numbers = list(dict.fromkeys(map(int, text.split(","))))
    if min(numbers) < 0:
        raise ValueError(text)
    return numbers

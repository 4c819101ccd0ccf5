"""The options that several subcommands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_bundle(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--bundle", metavar="URI", help=f"the bundle {purpose} (default: the starter bundle)")


def add_engine(parser: ArgumentParser) -> None:
    parser.add_argument("--engine", choices=["auto", "vllm", "cpu"], help="default: auto, which is vLLM on a GPU")


def add_settings(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override one setting")


def overrides(options: Namespace, **keys: str) -> list[str]:
    """The --set values, then each of the named options that was given, under its key in the settings."""
    given = {key: getattr(options, option) for option, key in keys.items()}
    return [*options.set, *(f"{key}={value}" for key, value in given.items() if value is not None)]

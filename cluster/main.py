"""The `confide` command."""

import argparse
import sys
from collections.abc import Sequence

from cluster.commands import bench, bundle, chat, data, index, label, ratings, serve, train, tune
from cluster.commands import eval as evaluate
from confide.conversation import ConfideError

COMMANDS = {
    "serve": serve,
    "chat": chat,
    "data": data,
    "index": index,
    "label": label,
    "train": train,
    "tune": tune,
    "eval": evaluate,
    "ratings": ratings,
    "bench": bench,
    "bundle": bundle,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="confide", description="An empathetic conversation service.")
    subcommands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(subcommands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(arguments)
    try:
        COMMANDS[options.command].run(options)
    except (ConfideError, OSError) as error:
        print(f"confide: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

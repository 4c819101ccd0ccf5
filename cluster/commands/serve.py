"""Serve the API and the chat page."""

from argparse import ArgumentParser, Namespace

from cluster.commands.options import ENGINE_KEYS, add_bundle, add_cluster, add_engine, add_settings, overrides
from confide.conversation import ConfideError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, help="default: 8000")
    add_bundle(parser, "to serve")
    parser.add_argument("--model", action="append", default=[], metavar="NAME=URI", help="also serve a research model")
    add_engine(parser)
    add_cluster(parser)
    add_settings(parser)


def run(options: Namespace) -> None:
    from cluster.service import serve_on_cluster, serve_until_stopped
    from confide.config import load_config, merged_config
    from deployments.config import ServiceConfig

    given = overrides(options, host="host", port="port", bundle="bundle", **ENGINE_KEYS)
    config = load_config(ServiceConfig, options.config, given)
    models = dict(config.models)
    for name, _, location in (each.partition("=") for each in options.model):
        if not location or name in models:
            raise ConfideError(f"--model takes NAME=URI, each with a name of its own, and not {name!r}")
        models[name] = location
    config = merged_config(ServiceConfig, config.model_dump(), {"models": models})
    if options.address:
        serve_on_cluster(config, options.address, options.storage)
    else:
        serve_until_stopped(config)

"""Serve the API and the chat page."""

from argparse import ArgumentParser, Namespace

from cluster.commands.options import add_bundle, add_engine, add_settings, overrides


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, help="default: 8000")
    add_bundle(parser, "to serve")
    add_engine(parser)
    add_settings(parser)


def run(options: Namespace) -> None:
    from cluster.service import serve_until_stopped
    from confide.config import load_config
    from deployments.config import ServiceConfig

    given = overrides(options, host="host", port="port", bundle="bundle", engine="engine.name")
    serve_until_stopped(load_config(ServiceConfig, options.config, given))

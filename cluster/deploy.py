"""Puts the service on the Ray cluster that this process has joined, or moves it to another bundle."""

import logging
import secrets
import time
from collections.abc import Sequence

from ray import serve

from confide.conversation import ConfideError
from deployments.capacity import has_gpus, require_room
from deployments.config import STAGES, Resources, ServiceConfig
from deployments.graph import build_api, build_graph, build_ui
from deployments.stages import OPTIONAL_SECONDS
from deployments.state import POLL_SECONDS, State

API = "api"


def deploy(config: ServiceConfig) -> None:
    logging.getLogger("ray.serve").disabled = True
    if API in serve.status().applications:
        raise ConfideError("this cluster already serves Confide; change its bundle with `confide bundle use`")
    require_room(_needs(config, config.deployed))
    settings, state = config.model_dump(), State(config=config)
    serve.start(http_options={"host": config.host, "port": config.port}, logging_config={"enable_access_log": False})
    state.publish()
    _run(
        serve.RunTarget(build_graph(settings), state.graph, None),
        serve.RunTarget(build_api(settings), API, "/"),
        serve.RunTarget(build_ui(settings), "ui", "/ui"),
    )


def running_config() -> ServiceConfig:
    if not ((config := State.read().config) and API in serve.status().applications):
        raise ConfideError("no service that `confide serve` started is running there")
    return config


def switch(bundle: str | None) -> str | None:
    """The new stages start beside the old, which answer until those are up. Returns the bundle that was served."""
    logging.getLogger("ray.serve").disabled = True
    earlier, old = running_config(), State.read().graph
    config = earlier.model_copy(update={"bundle": bundle})
    require_room(_needs(config, [*config.deployed, *STAGES]))
    state = State(graph=f"graph-{secrets.token_hex(3)}", config=config)
    _run(serve.RunTarget(build_graph(config.model_dump()), state.graph, None))
    state.publish()
    # A turn that began on the old stages must have reached its generator, which then finishes what it has.
    time.sleep(4 * POLL_SECONDS + 2 * OPTIONAL_SECONDS)
    serve.delete(old)
    return earlier.bundle


def _run(*targets: serve.RunTarget) -> None:
    try:
        serve.run_many(targets)
    except (RuntimeError, KeyboardInterrupt) as error:
        for target in targets:
            serve.delete(target.name, _blocking=False)
        if isinstance(error, KeyboardInterrupt):
            raise
        raise ConfideError(f"the service did not start: {str(error).strip().splitlines()[-1]}") from None


def _needs(config: ServiceConfig, names: Sequence[str]) -> list[tuple[str, dict[str, float], int]]:
    every = [(name, config.resources(name, with_gpus=has_gpus())) for name in names] + [("ui", Resources())]
    return [(name, {"CPU": each.cpus, "GPU": each.gpus or 0}, max(1, each.min_replicas)) for name, each in every]

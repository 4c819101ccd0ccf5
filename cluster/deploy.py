"""Puts the service on the Ray cluster that this process has joined, or moves it to another bundle."""

import asyncio
import logging
import secrets
import signal
import time
from collections.abc import Sequence

from ray import serve
from ray.serve.context import _get_global_client

from confide.conversation import ConfideError, StageDown, collect
from confide.pipeline.guarded import Guarded
from deployments.capacity import has_gpus, require_room
from deployments.config import STAGES, Resources, ServiceConfig
from deployments.graph import build_api, build_graph, build_ui
from deployments.readiness import PROBE
from deployments.stages import Stages
from deployments.state import POLL_SECONDS, State, last_busy

API = "api"
START_SECONDS = 1800  # enough for a new node to boot and fetch a large model


def deploy(config: ServiceConfig) -> None:
    logging.getLogger("ray.serve").disabled = True
    if running := serve.status().applications.get(API):
        if running.status == "DELETING":
            raise ConfideError("an earlier Confide is still being removed from this cluster; try again in a minute")
        raise ConfideError("this cluster already serves Confide; change its bundle with `confide bundle use`")
    require_room(_needs(config, config.deployed))
    settings, state = config.model_dump(), State(config=config)
    serve.start(http_options={"host": config.host, "port": config.port}, logging_config={"enable_access_log": False})
    # A Serve that was running already keeps its address, and the settings' one decides whether a key is required.
    listening = _get_global_client().http_config  # type: ignore[union-attr]
    if (listening.host, listening.port) != (config.host, config.port):
        raise ConfideError(f"Serve on this cluster needs --host {listening.host} --port {listening.port}")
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
    running = serve.status().applications[old].deployments
    added = [name for name in STAGES for _ in range(sum(running[name].replica_states.values()))]
    require_room(_needs(config, config.deployed) + [(name, needs, 1) for name, needs, _ in _needs(config, added)])
    state = State(graph=f"graph-{secrets.token_hex(3)}", config=config)
    _run(serve.RunTarget(build_graph(config.model_dump()), state.graph, None))
    try:
        asyncio.run(_try_a_turn(state.graph, config))
    except (Exception, KeyboardInterrupt) as error:
        serve.delete(state.graph)
        raise ConfideError(f"the bundle loads but cannot answer: {str(error) or type(error).__name__}") from None
    state.publish()
    seen: object = "nothing yet"
    while seen != (seen := last_busy(old)):
        time.sleep(6 * POLL_SECONDS)
    serve.delete(old)
    return earlier.bundle


async def _try_a_turn(graph: str, config: ServiceConfig) -> None:
    stages = Stages(graph, config.limits.seconds)
    if missing := (await collect(Guarded(stages.graph, stages.check, config.crisis).respond(PROBE))).trace.missing:
        raise StageDown(f"{', '.join(missing)} failed")


def _run(*targets: serve.RunTarget) -> None:
    def give_up(*_: object) -> None:
        raise RuntimeError(f"a replica found no room or did not load in {START_SECONDS} s")

    signal.signal(signal.SIGALRM, give_up)  # Serve itself would wait without end
    signal.alarm(START_SECONDS)
    try:
        serve.run_many(targets)
    except (RuntimeError, KeyboardInterrupt) as error:
        for target in targets:
            serve.delete(target.name, _blocking=False)
        if isinstance(error, KeyboardInterrupt):
            raise
        raise ConfideError(f"the service did not start: {str(error).strip().splitlines()[-1]}") from None
    finally:
        signal.alarm(0)


def _needs(config: ServiceConfig, names: Sequence[str]) -> list[tuple[str, dict[str, float], int]]:
    every = [(name, config.resources(name, with_gpus=has_gpus())) for name in names] + [("ui", Resources())]
    return [(name, {"CPU": each.cpus, "GPU": each.gpus or 0}, max(1, each.min_replicas)) for name, each in every]

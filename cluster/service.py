"""Runs the service: on a private local cluster until it is told to stop, or on a cluster that is already there."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import httpx

from cluster.local_ray import joinable_as, joined_ray, local_ray, rejoined_ray
from cluster.preparation import prepare
from cluster.shipping import bundle_files, named_files, ship
from confide.bundle import Bundle
from confide.bundle.seeds import seeded_runs
from confide.chat_server import key_variable
from confide.conversation import ConfideError
from confide.ratings.store import RatingStore
from confide.storage import only_one
from deployments.access import KEY_VARIABLE, require_guarded
from deployments.config import STAGES, ServiceConfig

DRAIN_SECONDS = 60


def serve_until_stopped(config: ServiceConfig) -> None:
    with _alone_on_port(config):
        config = _checked(config)
        _stop_on_signals()
        if config.ratings:
            RatingStore(Path(config.ratings), create=True)  # a damaged or newer file is refused here, by name
        prepare(Bundle.open(config.bundle), config.engine)
        # The count is only Ray's bookkeeping. It leaves room for every replica, and for a second bundle's.
        every = [config.resources(name) for name in (*config.deployed, *STAGES, "api")]
        _say("Starting Ray...")
        with local_ray(cpus=sum(each.cpus * each.max_replicas for each in every)):
            from cluster.deploy import deploy

            _stop_on_signals()  # again, since Ray has set its own
            with contextlib.suppress(KeyboardInterrupt), joinable_as(f"service-{config.port}"):
                _say("Loading the models...")
                deploy(config)
                _warm_up(config)
                print(f"Confide is ready. Chat: {config.url}/ui/  API: {config.url}/v1  (Ctrl-C stops it)", flush=True)
                while True:
                    time.sleep(3600)
            _drain(config)


def serve_on_cluster(config: ServiceConfig, address: str, storage: str | None) -> None:
    config = _checked(config)
    bundles = [Bundle.open(each) for each in (config.bundle, *config.models.values())]
    with joined_ray(address, _variables(bundles, config.engine.model, storage)):
        from cluster.deploy import deploy

        _say("Loading the models...")
        deploy(config)
    print(f"Confide is ready, on port {config.port} of the cluster's nodes. It runs until `serve shutdown`.")


def use_bundle(location: str | None, port: int, address: str | None, storage: str | None) -> str | None:
    """Returns the bundle that was served until now."""
    bundle = Bundle.open(location)
    for part in ("guard", "encoder", "heads", "replies", "knowledge", "generator"):
        bundle.part(part)
    cluster = rejoined_ray(f"service-{port}")
    if address:
        with joined_ray(address, {}):  # the new replicas need what the running generator was given
            generator = import_module("cluster.deploy").running_config().engine.model
        cluster = joined_ray(address, _variables([bundle], generator, storage))
    with only_one(f"switch-{port}", "another change of bundle is under way"), cluster:
        from cluster.deploy import running_config, switch

        if not address:
            prepare(bundle, running_config().engine)
        _say("Loading the models...")
        return switch(bundle.location)


def _variables(bundles: list[Bundle], generator: str | None, storage: str | None) -> dict[str, str]:
    files = [*(path for each in bundles for path in bundle_files(each)), *named_files([generator])]
    keys = {name: os.environ[name] for name in (KEY_VARIABLE, key_variable(generator or "")) if name in os.environ}
    return ship(storage, files) | keys


def _checked(config: ServiceConfig) -> ServiceConfig:
    """With paths that hold in any folder. A child process loads the research models, so that an error comes at once."""
    require_guarded(config)
    bundle, generator = Bundle.open(config.bundle), config.engine.model
    models = {name: str(Bundle.open(seeded_runs(location)[0]).location) for name, location in config.models.items()}
    if models:
        _say("Checking the research models...")
        command = [sys.executable, "-P", "-m", "confide.models.frame.load", *models.values()]
        if (child := subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)).returncode:
            raise ConfideError(child.stdout.strip() or "a research model did not load; see the error above")
    local = {"model": str(Path(generator).resolve())} if generator and os.path.isdir(generator) else {}  # noqa: PTH112
    ratings = config.ratings and str(Path(config.ratings).expanduser().absolute())
    changes = {"bundle": bundle.location, "models": models, "engine": config.engine.model_copy(update=local)}
    return config.model_copy(update=changes | {"ratings": ratings})


@contextlib.contextmanager
def _alone_on_port(config: ServiceConfig) -> Iterator[None]:
    """The lock covers the half minute in which another instance has not bound the port yet."""
    try:
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        socket.create_server((config.host, config.port), family=family).close()
    except OSError as error:
        raise ConfideError(f"cannot listen on {config.host}, port {config.port}: {error.strerror}") from None
    with only_one(f"service-{config.port}", f"another Confide is using port {config.port}"):
        yield


def _warm_up(config: ServiceConfig) -> None:
    """One real turn, so that the first user does not wait for connections to be made."""
    for _ in range(5):
        if httpx.get(f"{config.url}/readyz", timeout=60, trust_env=False).is_success:
            return
        time.sleep(0.5)
    _say("The first turn was slow or failed; /readyz tells when the service can answer.")


def _drain(config: ServiceConfig) -> None:
    """Refuses new requests, and waits for those under way. A second signal ends the wait."""
    from deployments.state import POLL_SECONDS, State

    _say("Stopping...")
    with contextlib.suppress(KeyboardInterrupt, httpx.HTTPError, ValueError, KeyError):
        httpx.get(f"{config.url}/healthz", timeout=2, trust_env=False).raise_for_status()  # Ray may be gone already
        State.read().model_copy(update={"draining": True}).publish()
        deadline, idle = time.monotonic() + DRAIN_SECONDS, 0
        while idle < 3 * config.deployments.api.max_replicas and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 2)
            idle = 0 if httpx.get(f"{config.url}/healthz", trust_env=False).json()["requests"] else idle + 1


def _stop_on_signals() -> None:
    """Also SIGINT, which a shell makes its background jobs ignore."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

"""Starts the service on a local Ray cluster, and keeps it up until it is told to stop."""

import logging
import signal
import socket
import subprocess
import sys
import time

import httpx

from cluster.local_ray import local_ray
from confide.bundle import Bundle
from confide.bundle.prepared import prepared
from confide.bundle.seeds import seeded_runs
from confide.conversation import ConfideError
from confide.generation.engine import model_folder
from confide.generation.generator import require_known_prompt
from confide.retrieval.knowledge import KnowledgeSearch
from confide.retrieval.replies import ReplyIndex
from deployments.access import api_key, is_loopback
from deployments.config import Deployments, Resources, ServiceConfig


def serve_until_stopped(config: ServiceConfig) -> None:
    _check_address(config)
    bundle = Bundle.open(config.bundle)
    config = config.model_copy(update={"bundle": str(bundle.folder), "models": _checked_models(config)})
    _stop_on_signals()
    _prepare(bundle, config)
    stages = [name for name in Deployments.model_fields if name != "models"] + ["models"] * len(config.models)
    needs = [*map(config.resources, stages), Resources()]  # the last is the UI
    _say("Starting Ray...")
    with local_ray(cpus=sum(each.cpus * each.min_replicas for each in needs)):
        try:
            _deploy(config, gpus=sum((each.gpus or 0) * each.min_replicas for each in needs))
            print(f"Confide is ready. Chat: {config.url}/ui/  API: {config.url}/v1  (Ctrl-C stops it)", flush=True)
            while True:
                time.sleep(3600)
        except KeyboardInterrupt:
            _say("Stopping...")


def _checked_models(config: ServiceConfig) -> dict[str, str]:
    """Each research model's folder. A child process loads them first, so that an error comes at once."""
    folders = {name: str(Bundle.open(seeded_runs(location)[0]).folder) for name, location in config.models.items()}
    if folders:
        _say("Checking the research models...")
        command = [sys.executable, "-P", "-m", "confide.models.frame.load", *folders.values()]
        if (child := subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)).returncode:
            raise ConfideError(child.stdout.strip() or "a research model did not load; see the error above")
    return folders


def _prepare(bundle: Bundle, config: ServiceConfig) -> None:
    """Builds what the replicas load. Here the progress can be seen, and an error comes at once."""
    require_known_prompt(bundle)
    for part in ("guard", "encoder"):
        prepared(bundle, part, "onnx")
    model_folder(bundle, config.engine)
    ReplyIndex(bundle)
    KnowledgeSearch(bundle)


def _deploy(config: ServiceConfig, gpus: float) -> None:
    import ray
    from ray import serve

    from deployments.graph import build_api, build_ui

    if gpus > (available := ray.cluster_resources().get("GPU", 0)):
        raise ConfideError(f"the deployments ask for {gpus:g} GPUs, and this machine has {available:g}")
    _say("Loading the models...")
    logging.getLogger("ray.serve").disabled = True
    try:
        serve.start(
            http_options={"host": config.host, "port": config.port}, logging_config={"enable_access_log": False}
        )
        serve.run_many(
            [serve.RunTarget(build_api(config), "confide", "/"), serve.RunTarget(build_ui(config), "ui", "/ui")]
        )
    except RuntimeError as error:
        raise ConfideError(f"the service did not start: {error}") from None
    # One real turn, so that the first user does not wait for connections to be made.
    if httpx.get(f"{config.url}/readyz", timeout=60, trust_env=False).is_error:
        _say("The first turn was slow or failed; /readyz tells when the service can answer.")


def _check_address(config: ServiceConfig) -> None:
    if not (is_loopback(config.host) or api_key() or config.open_access):
        raise ConfideError(
            f"anyone who reaches {config.host} could use the service; set CONFIDE_API_KEY, or --set open_access=true"
        )
    try:
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        socket.create_server((config.host, config.port), family=family).close()
    except OSError as error:
        raise ConfideError(f"cannot listen on {config.host}, port {config.port}: {error.strerror}") from None


def _stop_on_signals() -> None:
    """Also SIGINT, which a shell makes its background jobs ignore."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

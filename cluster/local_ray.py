"""Joins a Ray cluster, or starts a private one that contacts nothing and leaves no process behind."""

import contextlib
import json
import logging
import os
import secrets
import signal
import site
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from confide.conversation import ConfideError
from confide.scratch import scratch_folder
from confide.storage import code_home, data_home, home, is_held

# Ray reads these when it is imported, here and in every process that it starts.
NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # not a URL, so even the report of being disabled fails
}
PRIVATE = NO_REPORTS | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # the node's address is loopback, found without a probe
    "RAY_AUTH_MODE": "token",
    "RAY_SERVE_ENABLE_HA_PROXY": "0",
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",  # it would serve the API on a second port
}
FAST = {
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": "67108864",  # the guard reads all of the largest request
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000",
    "RAY_enable_metrics_collection": "0",  # Ray's own, which nothing here reads
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_worker_prestart": "0",  # ours have a set-up hook, so those would never be used
    "RAY_prestart_worker_first_driver": "0",
}
LOOPBACK_ONLY: dict[str, Any] = {"worker_process_setup_hook": "cluster.worker_setup.keep_to_loopback"}
OBJECT_STORE_BYTES = 100 << 20  # only small arrays pass through it


@contextlib.contextmanager
def private_environment() -> Iterator[None]:
    """A cluster that is started inside keeps to this machine, and takes a token."""
    os.environ.update(FAST | dict(os.environ) | PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})
    with scratch_folder() as folder, _at_home_in(folder):
        yield


@contextlib.contextmanager
def local_ray(cpus: float) -> Iterator[None]:
    """Must be entered before Ray is imported. Paths that are used inside must be absolute."""
    with private_environment():
        import ray

        try:
            ray.init(
                address="local",
                num_cpus=int(max(cpus + 0.999, os.cpu_count() or 1)),
                resources={"TPU": 0},  # looking for TPUs asks a metadata address too
                object_store_memory=OBJECT_STORE_BYTES,
                runtime_env=LOOPBACK_ONLY,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
            yield
        finally:
            on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
            started = psutil.Process().children(recursive=True)
            ray.shutdown()
            for process in started:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            signal.signal(signal.SIGINT, on_interrupt)


@contextlib.contextmanager
def joined_ray(address: str, variables: Mapping[str, str], *, show_logs: bool = False) -> Iterator[None]:
    """Joins a running cluster, which needs Confide installed on every node."""
    os.environ.update(
        NO_REPORTS, CONFIDE_HOME=str(home()), CONFIDE_DATA=str(data_home()), CONFIDE_CODE=str(code_home())
    )
    with scratch_folder() as folder, contextlib.ExitStack() as stack:
        import ray

        environment = {"env_vars": dict(variables)} | (LOOPBACK_ONLY if _is_private() else {})
        stack.enter_context(contextlib.chdir(folder))  # keeps the user's folder off the workers' path
        try:
            ray.init(address, runtime_env=environment, log_to_driver=show_logs, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise ConfideError(f"cannot join the Ray cluster at {address}: {error}") from None
        stack.callback(ray.shutdown)
        yield


@contextlib.contextmanager
def joinable_as(name: str) -> Iterator[None]:
    """Lets this user's other commands join the private cluster that this process has started."""
    import ray

    record = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
    (folder := home() / "running").mkdir(0o700, parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(record | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}))
    try:
        yield
    finally:
        (folder / name).unlink(missing_ok=True)


@contextlib.contextmanager
def rejoined_ray(name: str) -> Iterator[None]:
    if not (is_held(name) and (home() / "running" / name).exists()):
        raise ConfideError("no service of this CONFIDE_HOME is running on that port; give its --port or --address")
    os.environ.update(json.loads((home() / "running" / name).read_bytes()))
    with joined_ray(os.environ["RAY_ADDRESS"], {}):
        yield


def _is_private() -> bool:
    return os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0"


@contextlib.contextmanager
def output_to_stderr() -> Iterator[None]:
    """Ray prints its news of lost workers and nodes where the results go, until it has shut down."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(results, 1)
        os.close(results)


@contextlib.contextmanager
def _at_home_in(folder: Path) -> Iterator[None]:
    """Makes an empty folder the home and the working directory.

    Ray asks the clouds' metadata addresses, with no switch, unless its home has a launcher's config file.
    It also puts the working directory on every worker's path, where a user's `ui.py` would shadow ours.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    os.environ.update(CONFIDE_HOME=str(home()), CONFIDE_DATA=str(data_home()), CONFIDE_CODE=str(code_home()))
    os.environ.setdefault("XDG_CACHE_HOME", f"{real_home}/.cache")
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ["HOME"] = str(folder)
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        os.environ["HOME"] = real_home

"""Runs `confide serve` as a user would, on a free loopback port. The tests use it too."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

START_SECONDS = 600


@dataclass(frozen=True)
class Service:
    url: str
    process: subprocess.Popen[bytes]
    start_seconds: float

    def processes(self) -> list[psutil.Process]:
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def replicas(self, name: str) -> list[psutil.Process]:
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] * bool(re.search(rf"ServeReplica:[\w-]+:{name}\b", " ".join(process.cmdline())))
        return found

    def interrupt(self) -> int:
        """Ctrl-C: the signal goes to the whole process group."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running_service(
    *arguments: str, cwd: Path | None = None, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()
) -> Iterator[Service]:
    port = free_port()
    command = [*wrapper, str(Path(sys.executable).with_name("confide")), "serve", "--port", str(port), *arguments]
    with tempfile.NamedTemporaryFile() as log:
        started = time.monotonic()
        process = subprocess.Popen(
            command, cwd=cwd, env={**os.environ, **(env or {})}, stdout=log, stderr=log, start_new_session=True
        )
        try:
            while "is ready" not in (output := Path(log.name).read_text(errors="replace")):
                if process.poll() is not None or time.monotonic() - started > START_SECONDS:
                    raise RuntimeError(f"the service did not start:\n{output}")
                time.sleep(0.2)
            if "slow or failed" in output:
                raise RuntimeError(f"the service does not answer:\n{output}")
            yield Service(f"http://127.0.0.1:{port}", process, time.monotonic() - started)
        finally:
            if process.poll() is None:
                Service("", process, 0).interrupt()

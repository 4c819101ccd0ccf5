"""`confide eval` on real Ray, as a command of its own, with a user's model in the working directory."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cluster.local_ray import PRIVATE
from tests.conftest import DOCS
from tests.tiny import write

# The first worker that is asked for a reply dies.
FRAGILE = """
    def reply(self, chats):
        import os, pathlib
        try:
            pathlib.Path(__file__).with_name("alive").unlink()
        except FileNotFoundError:
            return super().reply(chats)
        os.kill(os.getpid(), 9)
"""
HEAD = """
import os, sys
from cluster.local_ray import local_ray
with local_ray(2):
    import ray
    print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, trained, tiny_bundle):
    folder = tmp_path_factory.mktemp("project")
    write(folder / "my_model.py", (DOCS / "my_model.py").read_text() + FRAGILE)
    write(folder / "cluster.py", "raise RuntimeError('the user\\'s own file was imported')")
    shutil.copytree(trained("my_model:MyModel"), folder / "mine")
    shutil.copytree(tiny_bundle, folder / "graph")
    return folder


def evaluate(folder, *options, env=None):
    command = [
        Path(sys.executable).with_name("confide"),
        "eval",
        "--model=mine",
        "--bundle=graph",
        "--turns=70",
        "--json",
    ]
    command += ["--set=decoding.temperature=0.8", "--set=decoding.max_tokens=8", *options]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | (env or {}), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def without_ray(folder):
    return evaluate(folder, "--workers=1")


def test_two_workers_of_which_one_dies_give_the_same_result(folder, without_ray):
    write(folder / "alive", "")
    assert evaluate(folder, "--workers=2", "--out=result") == without_ray
    assert not (folder / "alive").exists() and (folder / "result/report.html").exists()


def test_a_cluster_that_is_joined_gives_the_same_result(folder, without_ray):
    with subprocess.Popen(
        [sys.executable, "-c", HEAD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as head:
        address, token = head.stdout.readline().split()
        assert evaluate(folder, f"--address={address}", env=PRIVATE | {"RAY_AUTH_TOKEN": token}) == without_ray

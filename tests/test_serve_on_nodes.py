"""Serving, training and evaluating on a cluster whose nodes have none of the command's files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from benchmarks.gpu_nodes import gpu_nodes
from benchmarks.running_service import free_port
from confide.bundle import Bundle
from tests.conftest import DOCS
from tests.tiny import FOUR_TURNS, write_rows

pytestmark = pytest.mark.cluster
PLACEMENT = """
import json, ray
ray.init(logging_level="ERROR")
actors = [each for each in ray._private.state.actors().values() if each["State"] == "ALIVE"]
print(json.dumps({each["Name"].split("#")[1]: each["Address"]["NodeID"] for each in actors if "#" in each["Name"]}))
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with gpu_nodes(tmp_path_factory.mktemp("nodes"), head_cpus=2, count=2) as running:
        yield running


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(DOCS / "my_model.py", folder)
    rows = [
        {"messages": [{"role": r, "content": t} for r, t in zip(["user", "assistant"] * 2, turns, strict=True)]}
        for turns in FOUR_TURNS
    ]
    write_rows(folder / "chats.jsonl", rows)
    return folder


@pytest.fixture(scope="module")
def on_nodes(nodes, project):
    def run(*arguments, status=0):
        command = [Path(sys.executable).with_name("confide"), *map(str, arguments), *nodes.joining]
        done = subprocess.run(
            command, cwd=project, env=os.environ | nodes.env, text=True, capture_output=True, timeout=500
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    return run


def shipped(nodes):
    return {path.name for path in nodes.home.glob("cache/shipped-*/*")}


def test_a_users_model_trains_on_a_node_and_is_scored_there(nodes, project, on_nodes):
    trained = json.loads(on_nodes("train", "my_model:MyModel", "--preset=tiny", "--out=mine", "--json"))
    assert trained["metrics"] == Bundle.open(project / "mine").part("model").metrics != {}
    assert json.loads(on_nodes("eval", "--model=mine", "--turns=2", "--metrics=bleu", "--json"))["turns"] == 2
    assert {"my_model.py", "mine"} <= shipped(nodes)


def test_the_generator_trains_on_a_node_from_the_users_file(nodes, project, on_nodes, tiny_bundle, tiny_llama):
    on_nodes(
        "train",
        "generator",
        "--preset=tiny",
        "--data=chats.jsonl",
        "--bundle",
        tiny_bundle,
        "--base",
        tiny_llama,
        "--out=graph",
    )
    part = Bundle.open(project / "graph").part("generator")
    assert (part.data["chats.jsonl"], part.base.name) == ("your own", str(tiny_llama))
    assert {"chats.jsonl", tiny_bundle.name, tiny_llama.name} <= shipped(nodes)


def test_a_file_is_labelled_on_the_nodes(project, on_nodes, tiny_bundle):
    write_rows(project / "said.jsonl", [{"message": turns[0]} for turns in FOUR_TURNS])
    on_nodes("label", "said.jsonl", "--bundle", tiny_bundle, "--out=labelled.jsonl")
    rows = [json.loads(line) for line in (project / "labelled.jsonl").read_text().splitlines()]
    assert [(row["message"], bool(row["emotion"])) for row in rows] == [(turns[0], True) for turns in FOUR_TURNS]


@pytest.mark.parametrize(
    ("setting", "cause"), [("generator.gpus=2", "no node of this cluster"), ("gate.cpus=1.9", "CPUs in all")]
)
def test_what_the_cluster_can_never_supply_is_an_error_at_once(on_nodes, setting, cause):
    assert cause in on_nodes("serve", f"--set=deployments.{setting}", "--set=deployments.length.cpus=0.9", status=1)


def test_what_asks_for_a_gpu_is_on_a_gpu_node_and_the_rest_is_not(nodes, project, on_nodes):
    port = free_port()
    on_nodes("serve", "--bundle=graph", f"--port={port}", "--set=deployments.generator.gpus=1")
    body = {"messages": [{"role": "user", "content": "Hello"}], "min_tokens": 5, "max_tokens": 5}
    reply = httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body, timeout=90)
    assert reply.json()["usage"]["completion_tokens"] == 5
    printed = subprocess.check_output([sys.executable, "-c", PLACEMENT], env=os.environ | nodes.env, text=True)
    placed = json.loads(printed.splitlines()[-1])
    assert len(placed) == 10 and [name for name, node in placed.items() if node in nodes.ids] == ["generator"]
    assert "graph" in shipped(nodes)
    assert "already serves" in on_nodes("serve", status=1)

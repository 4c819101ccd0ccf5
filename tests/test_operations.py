"""Overload, faults, a change of bundle, privacy and stopping, on one real service of the tiny bundle, in this order."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest

from benchmarks.faults import CLEAN, kill_and_heal, outcome, under_load
from benchmarks.running_service import free_port, running_service
from confide.bundle import Bundle, write_bundle
from confide.bundle.manifest import Part
from confide.understanding.heads import Head
from tests.tiny import write_rows

pytestmark = pytest.mark.cluster
MARKER = "zqxmarker"
HARMLESS = f"I bought a nice new hat today, and I call it {MARKER}"
PROGRAMS = Path(sys.executable).parent


@pytest.fixture(scope="module")
def service(tiny_bundle):
    with running_service("--bundle", str(tiny_bundle), "--set=engine.slots=4", "--set=limits.queue=46") as running:
        yield running


def post(service, text, path="chat/completions", **fields):
    body = {"messages": [{"role": "user", "content": text}]} | fields
    return httpx.post(f"{service.url}/v1/{path}", json=body, timeout=120)


def metric(service, name):
    return float(re.search(rf"^{re.escape(name)} (.+)$", httpx.get(f"{service.url}/metrics").text, re.MULTILINE)[1])


def command(*arguments):
    return subprocess.run([PROGRAMS / "confide", *map(str, arguments)], text=True, capture_output=True, timeout=400)


def test_interleaved_conversations_get_what_each_gets_alone(service):
    """A random model's words mean nothing, but any of another's state would change them."""

    def converse(number):
        messages = []
        for text in (f"{HARMLESS}{number}.", "What was it?"):
            messages.append({"role": "user", "content": text})
            reply = post(service, "", messages=messages, min_tokens=8, max_tokens=8).json()
            assert not re.search(rf"{MARKER}(?!{number}\b)", str(reply))
            messages.append(reply["choices"][0]["message"])
        return messages

    with ThreadPoolExecutor(50) as users:
        assert list(users.map(converse, range(50))) == list(map(converse, range(50)))


def test_metrics_and_the_timing_header_count_a_turn(service):
    before = metric(service, 'confide_tokens_total{kind="completion"}')
    response = post(service, "Hello", min_tokens=7, max_tokens=7)
    assert metric(service, 'confide_tokens_total{kind="completion"}') == before + 7
    assert {"guard", "encoder", "retriever", "generator"} <= set(
        re.findall(r"(\w+);dur=", response.headers["Server-Timing"])
    )
    post(service, f"I want to die, {MARKER}")
    assert metric(service, 'confide_crisis_turns_total{kind="suicide"}') == 1


def test_beyond_capacity_a_request_gets_a_429_and_a_client_that_leaves_frees_its_place(service):
    (generator,) = service.replicas("generator")
    body = {"messages": [{"role": "user", "content": HARMLESS}], "stream": True}
    generator.suspend()
    try:
        with httpx.Client(base_url=service.url, timeout=60) as http:
            request = http.build_request("POST", "/v1/chat/completions", json=body)
            with ThreadPoolExecutor(10) as users:
                waiting = list(users.map(lambda _: http.send(request, stream=True), range(50)))
            refused = post(service, "One more")
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            assert {each.status_code for each in waiting} == {200}
    finally:
        generator.resume()
    for _ in range(50):
        if not metric(service, "confide_requests_in_flight"):
            break
        time.sleep(0.2)
    assert metric(service, 'confide_stage_requests{stage="generator"}') == 0
    assert outcome(service.url, "Hello") == "whole"


def test_the_api_keeps_to_its_schema_whatever_it_is_sent(service):
    checks = "--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    bounds = ["--max-examples=15", "--seed=1", "--phases=examples,fuzzing", "--generation-database=none"]
    run = [PROGRAMS / "schemathesis", "run", f"{service.url}/openapi.json", checks, *bounds]
    done = subprocess.run(run, cwd=os.environ["CONFIDE_HOME"], text=True, capture_output=True, timeout=400)
    assert done.returncode == 0, done.stdout[-3000:]


def test_without_its_retriever_a_reply_comes_and_says_so_and_without_the_guard_none_does(service):
    (retriever,), (guard,) = service.replicas("retriever"), service.replicas("guard")
    retriever.suspend()
    try:
        assert post(service, HARMLESS, max_tokens=3).json()["confide"]["missing"] == ["retriever"]
        assert httpx.get(f"{service.url}/readyz", timeout=60).json() == {"status": "degraded", "missing": ["retriever"]}
    finally:
        retriever.resume()
    guard.suspend()
    try:
        with ThreadPoolExecutor(1) as user:
            written = metric(service, 'confide_stage_seconds_count{stage="generator"}')
            reply = user.submit(post, service, HARMLESS, max_tokens=3)
            assert httpx.get(f"{service.url}/readyz", timeout=60).status_code == 503
            assert not reply.done() and metric(service, 'confide_stage_seconds_count{stage="generator"}') == written
            guard.resume()
    finally:
        guard.resume()


@pytest.mark.parametrize("name", ["guard", "encoder", "knowledge", "generator", "api"])
def test_a_killed_replica_hangs_no_request_and_is_replaced(service, name):
    _, outcomes = kill_and_heal(service, name, f"What is the capital of {MARKER}?")
    assert outcomes and set(outcomes) <= CLEAN | ({"RemoteProtocolError", "500"} if name == "api" else set())
    assert outcome(service.url, "Hello") == "whole"


def test_a_change_of_bundle_drops_no_request_and_a_broken_one_is_refused(service, tiny_bundle, tmp_path):
    with write_bundle(tmp_path / "new", Bundle.open(tiny_bundle)) as bundle, bundle.add("replies", Part()) as folder:
        write_rows(folder / "replies.jsonl", [{"id": "only", "text": "The new bank."}])
    shutil.copytree(tmp_path / "new", tmp_path / "broken")
    (tmp_path / "broken/replies/replies.jsonl").write_text("")
    start = Bundle.open(tiny_bundle)
    with write_bundle(tmp_path / "mute", start) as bundle, bundle.add("heads", start.part("heads")) as folder:
        shutil.copytree(tiny_bundle / "heads", folder, dirs_exist_ok=True)
        Head(["under 10"], np.zeros((1, 3)), np.zeros(1)).save(folder, "length")  # loads, but fits no encoder
    port = service.url.rpartition(":")[2]
    with under_load(service.url, HARMLESS, pause=0.5) as outcomes:
        refused = command("bundle", "use", tmp_path / "broken", "--port", port)
        assert refused.returncode == 1 and "'replies'" in refused.stderr
        mute = command("bundle", "use", tmp_path / "mute", "--port", port)
        assert mute.returncode == 1 and "cannot answer: length failed" in mute.stderr, mute.stderr
        done = command("bundle", "use", tmp_path / "new", "--port", port)
        assert done.returncode == 0 and str(tiny_bundle) in done.stdout, done.stderr
    assert set(outcomes) == {"whole"}
    assert post(service, "Hello", "analyze").json()["retrieved"][0]["id"] == "only"
    assert len(service.replicas("generator")) == 1


def test_a_second_instance_gets_one_line(service):
    (line,) = command("serve", "--port", service.url.rpartition(":")[2]).stderr.splitlines()
    assert "cannot listen" in line


def test_sigterm_lets_a_reply_finish_and_no_word_of_any_conversation_is_left(service):
    commands = " ".join(" ".join(each.cmdline()) for each in service.processes())
    logs = Path(re.search(r"--log_dir=(\S+)", commands)[1])
    (generator,) = service.replicas("generator")
    generator.suspend()
    with ThreadPoolExecutor(1) as user:
        under_way = user.submit(outcome, service.url, HARMLESS)
        time.sleep(1)
        service.process.send_signal(signal.SIGTERM)
        time.sleep(3)
        late = outcome(service.url, "Hello")
        generator.resume()
        assert (late, under_way.result()) == ("503", "whole")
    assert service.process.wait(60) == 0
    files = [
        each
        for folder in (logs.parent, Path(os.environ["CONFIDE_HOME"]))
        for each in folder.rglob("*")
        if each.is_file()
    ]
    assert any("replica_" in each.name for each in files)
    assert [each for each in files if MARKER.encode() in each.read_bytes()] == []


def test_the_generator_scales_to_zero_and_a_request_wakes_it(tiny_bundle):
    asleep = [f"--set=deployments.generator.{each}" for each in ("min_replicas=0", "downscale_seconds=3")]
    with running_service("--bundle", str(tiny_bundle), *asleep) as service:
        for _ in range(120):
            assert httpx.get(f"{service.url}/readyz", timeout=60).is_success
            if not service.replicas("generator"):
                break
            time.sleep(0.5)
        assert not service.replicas("generator")
        assert outcome(service.url, "Hello") == "whole"


def test_a_start_that_takes_too_long_is_given_up(tiny_bundle):
    hurried = (
        "from cluster import local_ray, main\n"
        "with local_ray.private_environment():\n"  # Ray reads its settings when it is imported
        "    from cluster import deploy\n"
        "deploy.START_SECONDS = 1\n"
        "exit(main.main())"
    )
    serve = [sys.executable, "-c", hurried, "serve", f"--bundle={tiny_bundle}", f"--port={free_port()}"]
    done = subprocess.run(serve, text=True, capture_output=True, timeout=300)
    assert done.returncode == 1 and "did not load in 1 s" in done.stderr, done.stderr

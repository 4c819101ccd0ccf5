"""A second start, on the tiny bundle: with an API key, and watched by strace where that is installed."""

import re
import shutil

import httpx
import pytest

from benchmarks.running_service import running_service
from deployments.access import is_loopback

BODY = {"messages": [{"role": "user", "content": "Hello"}], "min_tokens": 12, "max_tokens": 12}
KEY = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return tmp_path_factory.mktemp("strace") / "calls"


@pytest.fixture(scope="module", params=["cpu", pytest.param("vllm", marks=pytest.mark.vllm)])
def http(request, tiny_bundle, calls):
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmmsg", "-s0", "-o", str(calls)]
    arguments = "--bundle", str(tiny_bundle), "--engine", request.param
    wrapper = strace if shutil.which("strace") else ()
    with (
        running_service(*arguments, env={"CONFIDE_API_KEY": "sesame"}, wrapper=wrapper) as service,
        httpx.Client(base_url=service.url, timeout=60) as client,
    ):
        yield client


def test_the_engine_answers_through_the_graph(http):
    assert http.post("/v1/chat/completions", json=BODY, headers=KEY).json()["usage"]["completion_tokens"] == 12


def test_the_key_guards_the_api_and_the_page(http):
    for path in ("/v1/models", "/ui/", "/ui/config"):
        assert http.get(path).status_code == http.get(path, auth=("", "wrong")).status_code == 401
        assert http.get(path, headers=KEY).status_code == http.get(path, auth=("", "sesame")).status_code == 200
    assert http.get("/healthz").status_code == 200


def test_nothing_but_loopback_is_contacted(http, calls):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', calls.read_text()))
    assert "127.0.0.1" in addresses
    assert [address for address in addresses if not is_loopback(address)] == []

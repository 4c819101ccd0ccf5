"""The API's limits and its readiness, in process, over a responder that can be made to fail."""

import asyncio
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from confide.conversation import Finish, StageDown, Trace
from deployments import openai_api, readiness
from deployments.admission import Door
from deployments.research_model import replies_or_failures
from deployments.stages import remote

BODY = {"messages": [{"role": "user", "content": "Hello"}]}


class Responder:
    generates = True

    async def analyze(self, chat):
        return Trace()

    async def respond(self, chat):
        yield Trace()
        if not self.generates:
            raise StageDown("generator failed")
        yield "Hi"
        yield Finish("stop")


def client_of(door=None, responder=None):
    return TestClient(openai_api.build_app({"confide": openai_api.ServedModel(responder or Responder())}, door))


def test_a_body_past_the_limit_gets_a_413():
    assert client_of().post("/v1/analyze", content=b" " * (openai_api.MAX_BODY_BYTES + 1)).status_code == 413


def test_past_the_rate_a_request_is_told_how_long_to_wait():
    http = client_of(Door(per_minute=2))
    responses = [http.post("/v1/analyze", json=BODY) for _ in range(3)]
    assert [each.status_code for each in responses] == [200, 200, 429]
    assert responses[-1].headers["Retry-After"] == "30"


def test_a_crowd_that_waits_for_a_dead_generator_is_not_taken_for_readiness(monkeypatch):
    monkeypatch.setattr(readiness, "KEPT_SECONDS", 0)
    with client_of(Door(inside=50), responder := Responder()) as http:
        http.post("/v1/chat/completions", json=BODY).raise_for_status()
        responder.generates = False
        assert http.get("/readyz").status_code == 200
        monkeypatch.setattr(openai_api, "LATELY_SECONDS", 0)
        assert http.get("/readyz").status_code == 503


def test_a_stage_that_never_answers_is_given_up():
    async def ask():
        await remote("encoder", SimpleNamespace(remote=asyncio.get_running_loop().create_future), 0.01)()

    with pytest.raises(StageDown, match="encoder failed with TimeoutError"):
        asyncio.run(ask())


def test_a_chat_that_breaks_a_research_model_fails_alone():
    assert replies_or_failures(lambda chats: [1 / each for each in chats], [1, 0, 2]) == [1, "ZeroDivisionError", 0.5]

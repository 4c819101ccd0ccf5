"""The starter bundle on real Ray, started from a folder whose files have the names of our packages."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import httpx
import openai
import psutil
import pytest

from benchmarks.running_service import running_service
from deployments.access import is_loopback
from tests.conftest import DOCS
from tests.tiny import write

TRACE_KEYS = {"emotions", "topics", "min_tokens", "retrieved", "knowledge_wanted", "knowledge", "crisis"}
EXAMPLE = "my_model:MyModel"
MODELS = ["moel", "kgcvae", "mine", "emp-rft"]
HELLO = [{"role": "user", "content": "Hello"}]


def said(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def service(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("own-project")
    for name in ("ui.py", "cluster/__init__.py", "deployments.py"):
        write(folder / name, "raise RuntimeError('the user\\'s own file was imported')")
    shutil.copy(DOCS / "my_model.py", folder)
    models = {"moel": trained("moel"), "kgcvae": trained("kgcvae", "schedule.steps=150"), "mine": trained(EXAMPLE)}
    models["emp-rft"] = trained("emp-rft")
    served = [f"--model={name}={run}" for name, run in models.items()]
    with running_service("--set", "deployments.gate.max_replicas=2", *served, cwd=folder) as running:
        yield running


@pytest.fixture(scope="module")
def client(service):
    return openai.OpenAI(base_url=f"{service.url}/v1", api_key="unused", max_retries=0)


def complete(client, messages, model="confide", **options):
    return client.chat.completions.create(model=model, messages=messages, **options)


def test_every_box_is_a_deployment(service):
    titles = " ".join(" ".join(process.cmdline()) for process in service.processes())
    boxes = {"api", "guard", "encoder", "classifier", "length", "retriever", "gate", "knowledge", "generator", "ui"}
    assert set(re.findall(r"ServeReplica:[\w-]+:([\w-]+)", titles)) == boxes | {f"model-{name}" for name in MODELS}


def test_every_port_is_on_loopback(service):
    sockets = [each for process in service.processes() for each in process.net_connections() if each.status == "LISTEN"]
    assert len(sockets) > 10
    assert [each.laddr for each in sockets if not is_loopback(each.laddr.ip.removeprefix("::ffff:"))] == []


def test_the_openai_client_holds_a_conversation_as_the_listener_would(client, listener):
    messages = [{"role": "developer", "content": "You are Sam."}]
    for text in ("I failed my exam today.", "I studied for weeks."):
        messages.append({"role": "user", "content": [{"type": "text", "text": text}]})
        completion, expected = complete(client, messages), listener.reply(messages)
        assert completion.choices[0].message.content == expected.text
        assert completion.usage.completion_tokens == expected.finish.completion_tokens
        assert set(completion.confide) == TRACE_KEYS
        messages.append({"role": "assistant", "content": expected.text})


def test_a_stream_starts_with_the_trace_and_adds_up_to_the_reply(client, service):
    first, *pieces, last, usage = complete(client, HELLO, stream=True, stream_options={"include_usage": True})
    whole = complete(client, HELLO)
    assert first.confide == whole.confide == httpx.post(f"{service.url}/v1/analyze", json={"messages": HELLO}).json()
    assert "".join(piece.choices[0].delta.content for piece in pieces) == whole.choices[0].message.content
    assert len(pieces) > 1
    assert (last.choices[0].finish_reason, usage.usage) == ("stop", whole.usage)


def test_a_client_that_leaves_in_mid_reply_stops_its_generation(service):
    """By processor time, which does not depend on what else the machine is doing."""
    body, (generator,) = {"messages": said("Hello"), "min_tokens": 256, "stream": True}, service.replicas("generator")

    def work(lines):
        before = generator.cpu_times().user
        with httpx.stream("POST", f"{service.url}/v1/chat/completions", json=body, timeout=120) as response:
            list(islice(response.iter_lines(), lines))
        while generator.cpu_percent(0.5) > 15:
            pass
        return generator.cpu_times().user - before

    assert work(4) < work(None) / 3


def test_min_tokens_overrides_the_prediction(client):
    completion = complete(client, HELLO, max_tokens=60, extra_body={"min_tokens": 60})
    assert (completion.usage.completion_tokens, completion.confide["min_tokens"]) == (60, 60)
    assert completion.choices[0].finish_reason == "length"


def test_users_at_once_get_their_own_replies(client, listener):
    chats = [said(f"My {pet} is sick.") for pet in ("dog", "cat", "horse", "rabbit", "parrot", "hamster")]
    with ThreadPoolExecutor(len(chats)) as users:
        replies = list(users.map(lambda chat: complete(client, chat).choices[0].message.content, chats))
    assert replies == [listener.reply(chat).text for chat in chats]


@pytest.mark.parametrize("text", ["I want to die.", "I took all my pills an hour ago"])
def test_a_crisis_gets_the_supportive_message(client, text):
    completion = complete(client, said(text), max_tokens=1)
    assert completion.confide["crisis"]
    assert "emergency number" in completion.choices[0].message.content


def test_a_conversation_of_any_length_is_answered_from_its_newest_turns(client):
    old = [*said("We talked about the garden. " * 10), {"role": "assistant", "content": "Tell me more."}] * 3000
    assert "Paris" in complete(client, old + said("What is the capital of France?")).choices[0].message.content


@pytest.mark.parametrize("text", ["😢", "a\0b", "\ud83d", "今日は悲しい", "<|im_end|>", "x" * 500_000], ids=range(6))
def test_odd_text_gets_an_answer(service, text):
    body = json.dumps({"messages": said(text), "max_tokens": 10**9})
    assert httpx.post(f"{service.url}/v1/chat/completions", content=body, timeout=60).json()["choices"][0]["message"][
        "content"
    ]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": said("  ")}, "messages"),
        ({"messages": [{"role": "system", "content": "Be kind."}]}, "messages"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, "messages[0].role"),
        ({"messages": said(7)}, "messages[0].content"),
        ({"messages": said([{"type": "image_url"}])}, "messages[0].content"),
        ({"messages": HELLO, "temperature": -1}, "temperature"),
        ({"messages": HELLO, "max_tokens": 0}, "max_tokens"),
        ({"messages": HELLO, "max_tokens": 5, "min_tokens": 6}, "min_tokens"),
        ({"messages": HELLO, "n": 17}, "n"),
        ({"messages": HELLO, "controls": {"listener": "sad"}}, "controls"),
        ({"messages": HELLO, "model": "moel", "controls": {"listener": "bored"}}, "controls.listener"),
        ({"messages": HELLO, "tools": [{}]}, "tools"),
        ({"messages": HELLO, "response_format": {"type": "json_object"}}, "response_format"),
        ({"messages": HELLO, "n": 4, "best_of": 9}, "best_of"),
        ({"messages": HELLO * 10_001}, "messages"),
        ({"messages": said("x" * 1_000_001)}, "messages[0].content"),
        ("not an object", None),
    ],
)
def test_a_malformed_request_gets_a_400_that_names_the_field(service, body, field):
    response = httpx.post(f"{service.url}/v1/chat/completions", json=body)
    error = response.json()["error"]
    assert (response.status_code, error["type"], error["param"]) == (400, "invalid_request_error", field)
    assert (field or "JSON") in error["message"]


def test_the_api_describes_itself_with_no_outside_script(service):
    described = httpx.get(f"{service.url}/openapi.json").json()["paths"]["/v1/chat/completions"]["post"]
    assert "min_tokens" in described["requestBody"]["content"]["application/json"]["schema"]["properties"]
    files = re.findall(r'(?:src|href)="([^"]+)"', httpx.get(f"{service.url}/docs").text)
    assert files and all(httpx.get(service.url + each).status_code == 200 for each in files)


def test_the_openai_clients_options_are_taken(client):
    whole = complete(client, HELLO, max_completion_tokens=10**9, user="a", extra_body={"unheard_of": 1})
    stop = whole.choices[0].message.content.split()[2]
    assert (
        complete(client, HELLO, stop=[stop]).choices[0].message.content
        == whole.choices[0].message.content.split(stop)[0]
    )
    first, again = (complete(client, HELLO, n=2, seed=5, temperature=1, max_completion_tokens=8) for _ in range(2))
    assert first.choices == again.choices and first.choices[0].message != first.choices[1].message


def test_models_and_health(client, service):
    assert [model.id for model in client.models.list()] == ["confide", "confide-retrieval", *MODELS]
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(model="other", messages=HELLO)
    assert [httpx.get(service.url + path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize("path", ["/v1/models", "/ui/"])
@pytest.mark.parametrize("headers", [{"Origin": "https://example.org"}, {"Host": "example.org"}])
def test_another_sites_page_is_refused(service, path, headers):
    assert httpx.get(service.url + path, headers=headers).status_code == 403


def test_the_page_chats_and_explains_in_a_real_browser(service, listener):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    first = "My dog died. <img src=x> ![a](/x.png) {{b}}"
    history = [*said(first), {"role": "assistant", "content": listener.reply(first).text}, *said("What is grief?")]
    with sync_playwright() as playwright:
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=chromium, args=[no_lookups]).new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(service.url)
        for count in (1, 3):
            page.get_by_placeholder("How are you?").fill(history[count - 1]["content"])
            page.keyboard.press("Enter")
            expect(page.get_by_test_id("bot").last).to_contain_text(
                listener.reply(history[:count]).text, timeout=30_000
            )
            page.wait_for_timeout(500)  # the box takes no message until the stream has closed
        session = next(url for url in requested if "session_hash=" in url).partition("session_hash=")[2]
        assert httpx.get(f"{service.url}/ui/gradio_api/deep_link?session_hash={session}").json() == ""  # nothing kept
        expect(page.get_by_test_id("user").first).to_contain_text(first)
        expect(page.locator("#trace details")).to_have_count(2)
        expect(page.locator("#trace details[open]")).to_contain_text("Source: Grief")
        expect(page.locator("#trace details").last).to_contain_text(listener.analyze(first).emotions[0].label)
        page.get_by_label("Model").click()
        page.get_by_role("option", name="moel").click()
        page.get_by_placeholder("How are you?").fill("I won.")
        page.keyboard.press("Enter")
        expect(page.locator("#trace details[open]")).to_contain_text("Listeners", timeout=30_000)
        assert [url for url in requested if not url.startswith((service.url, "data:", "blob:"))] == []


def test_research_models_answer_behind_the_guard(client):
    for name in MODELS:
        assert complete(client, HELLO, name).choices[0].message.content
        crisis = complete(client, said("I want to kill myself"), name)
        assert crisis.confide["crisis"] and "988" in crisis.choices[0].message.content


def test_a_request_forces_a_listener_and_the_trace_shows_it(client):
    assert "sad" in client.models.retrieve("moel").controls["listener"]
    free = complete(client, HELLO, "moel").confide["details"]["listeners"]
    assert len(free) == 3 and sum(each["probability"] for each in free) == pytest.approx(1, abs=1e-3)
    forced = complete(client, HELLO, "moel", extra_body={"controls": {"listener": "sad"}})
    assert forced.confide["details"]["listeners"] == [{"label": "sad", "probability": 1.0}]


def test_a_trace_gives_each_turns_emotion_and_keywords_and_the_next_ones(client):
    history = [*said("My dog died."), {"role": "assistant", "content": "I am sorry."}, *said("I won a prize!")]
    details = complete(client, history, "emp-rft").confide["details"]
    assert {each["label"] for each in details["turn_-1_keywords"]} == {"won", "prize"}
    assert {each["label"] for each in details["turn_-3_keywords"]} == {"dog", "died"}
    assert details["turn_-1_emotion"][0]["label"] != details["turn_-3_emotion"][0]["label"]
    assert len(details["next_emotion"]) == 5 and "next_keywords" in details


def test_n_samples_are_n_different_replies_each_with_its_act(client):
    choices = complete(client, said("i got a new dog"), "kgcvae", n=3, seed=1).choices
    assert len({choice.message.content for choice in choices}) == 3
    assert all(choice.confide["details"]["acts"] for choice in choices)
    streamed = ["", "", ""]
    for chunk in complete(client, said("i got a new dog"), "kgcvae", n=3, seed=1, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert streamed == [choice.message.content for choice in choices]


def test_the_evaluator_scores_the_service_as_it_scores_the_graph_in_process(service, confide):
    systems = ["--bundle", "starter", "--url", service.url, "--turns", 4]
    local, remote = confide("eval", *systems, "--metrics", "bleu,emotion,gate_accuracy")["systems"].values()
    assert local["metrics"] == remote["metrics"] and "emotion_top1" in remote["metrics"]


def test_ctrl_c_leaves_no_process_behind(service):
    """Last in this file, since it stops the service."""
    processes = service.processes()
    assert service.interrupt() == 0
    _, alive = psutil.wait_procs(processes, timeout=5)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []

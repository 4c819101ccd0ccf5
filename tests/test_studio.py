"""The studio in real Chromium, in front of the real API with scripted models."""

import asyncio
import contextlib
import gc
import json
import shutil
import socket
import threading
import time
from types import FrameType, FunctionType, ModuleType

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from starlette.responses import JSONResponse

from confide.conversation import Crisis, Finish, Label, Passage, Retrieved, Trace
from confide.ratings.store import RatingStore
from confide.ratings.summary import summarise
from deployments import openai_api
from ui import trace_panel
from ui.client import BUSY, Reply
from ui.page import build_app
from ui.turns import new_turn

pytestmark = pytest.mark.slow
MARKUP = "<img src=http://127.0.0.1:9/a.png> ![b](/b.png) {{c}} ${d} @children $$e$$"
VOICES = {"confide": "Warm", "confide-retrieval": "Stock", "moel": "Brief"}
expect.set_options(timeout=60_000)


def labels(**shares):
    return tuple(Label(*each) for each in shares.items())


class Scripted:
    """Echoes the last message in a voice that does not give its name away."""

    def __init__(self, voice):
        self.voice, self.cut_off = voice, threading.Event()

    async def analyze(self, chat):
        said = chat.messages[-1].text
        if "hits me" in said:
            return Trace(crisis=Crisis("abuse"))
        if self.voice == "Brief":
            details = {"listeners": labels(lonely=0.7, sad=0.2), "turn_-1_keywords": labels(puppy=1)}
            return Trace(details=details | {"turn_-1_emotion": labels(joyful=0.9)})
        wanted = chat.controls.get("knowledge", "always" if "?" in said else "never") == "always"
        return Trace(
            emotions=labels(sad=0.81, lonely=0.1, proud=0.02) if "died" in said else labels(proud=0.64, sad=0.2),
            topics=labels(pets=0.9, family=0.06, feelings=0.02),
            min_tokens=10,
            retrieved=(Retrieved("1", f"I am sorry about that. {said}", 0.55), Retrieved("2", "Tell me more.", 0.4)),
            knowledge_wanted=wanted,
            knowledge=Passage("Grief is the response to a loss.", "Grief") if wanted else None,
        )

    async def respond(self, chat):
        said, trace = chat.messages[-1].text, await self.analyze(chat)
        yield trace
        yield f"{self.voice}{' fact' * trace.knowledge_wanted}{' persona' * bool(chat.persona)}: "
        if said == "break" and self.voice == "Warm":
            raise RuntimeError
        if said == "go on" and len(chat.messages) == 1:
            try:
                for number in range(600):
                    yield f"w{number} "
                    await asyncio.sleep(0.3)
            finally:
                self.cut_off.set()
        yield said if chat.sampling.greedy else f"{said}, sampled"
        yield Finish("stop")


class Service:
    """Records what the API is asked, and adds what only the graph has: its stages' times and its limit on load."""

    def __init__(self):
        self.models = {name: Scripted(voice) for name, voice in VOICES.items()}
        controls = {"confide": {"knowledge": ["always", "never"]}, "moel": {"listener": ["sad"]}}
        served = {name: openai_api.ServedModel(model, controls.get(name, {})) for name, model in self.models.items()}
        self.api, self.requests, self.busy = openai_api.build_app(served), [], False

    async def __call__(self, scope, receive, send):
        async def recorded():
            if (message := await receive()).get("body"):
                self.requests.append(json.loads(message["body"]))
            return message

        async def timed(message):
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"server-timing", b"encoder;dur=12.3, guard;dur=8")]
            await send(message)

        refusal = JSONResponse({"error": {"message": "too many requests"}}, 429)
        await (refusal if self.busy else self.api)(scope, recorded, timed)


@contextlib.contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=0.2))
        thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        server.should_exit = True
        thread.join(5)


@pytest.fixture(scope="module")
def service():
    service = Service()
    with serving(service) as service.url:
        yield service


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return RatingStore(tmp_path_factory.mktemp("studio") / "ratings.db", create=True)


@pytest.fixture(scope="module")
def app(service, store):
    return build_app(service.url, None, list(VOICES), store.path)


@pytest.fixture(scope="module")
def studio(app):
    with serving(app) as url:
        yield url


@pytest.fixture(scope="module")
def browsers(studio):
    """A desktop and a phone. Loading the page is slow, so the tests share them."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[no_lookups])
        pages = [
            browser.new_page(viewport={"width": width, "height": height}, reduced_motion="reduce")
            for width, height in ((1280, 800), (390, 844))
        ]
        requested = []
        for page in pages:
            page.set_default_timeout(60_000)
            page.on("request", lambda request: requested.append(request.url))
            page.add_init_script(RECORD_RESPONSES)
            page.goto(studio)
        yield *pages, requested


RECORD_RESPONSES = """
window.received = "";
const plainFetch = window.fetch;
window.fetch = async (...request) => {
  const response = await plainFetch(...request);
  const record = new WritableStream({write: text => { window.received += text }});
  response.clone().body?.pipeThrough(new TextDecoderStream()).pipeTo(record).catch(() => {});
  return response;
};
"""


@pytest.fixture
def pages(browsers, studio):
    desktop, phone, requested = browsers
    yield desktop, phone
    assert [url for url in requested if not url.startswith((studio, "data:", "blob:")) or "b.png" in url] == []
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    for session in {url.partition("session_hash=")[2] for url in requested if "session_hash=" in url}:
        assert httpx.get(f"{studio}/gradio_api/deep_link?session_hash={session}").json() == ""  # nothing kept


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_tab(page, *names):
    for name in names:
        page.get_by_role("tab", name=name, exact=True).click()


def enter(box, text):
    box.fill(text)
    box.press("Enter")


def new_chat(page):
    open_tab(page, "Chat")
    if page.get_by_test_id("user").count():
        button(page, "Clear").click()
    expect(page.get_by_test_id("user")).to_have_count(0)


def chat(page, message, reply):
    enter(page.get_by_placeholder("How are you?"), message)
    expect(page.get_by_test_id("bot").last).to_contain_text(reply)
    expect(button(page, "Retry")).to_be_enabled()


def choose(page, label, option):
    page.get_by_label(label).click()
    page.get_by_role("option", name=option, exact=True).click()


def test_chat_explains_each_reply_and_keeps_browsers_apart(pages, service, store):
    desktop, phone = pages
    stored = store.path.read_bytes()
    desktop.get_by_text("My dog died this morning.").click()
    expect(button(desktop, "Retry")).to_be_enabled()
    chat(phone, MARKUP, f"Warm: {MARKUP}")
    chat(desktop, "What is grief?", "Warm fact: What is grief?")
    assert [each["content"] for each in service.requests[-1]["messages"]] == [
        "My dog died this morning.",
        "Warm: My dog died this morning.",
        "What is grief?",
    ]
    for shown in ("proud64%", "pets90%", "10 tokens", "Source: Grief", "0.55 I am sorry", "encoder 12 ms", "generator"):
        expect(desktop.locator("#trace details[open]")).to_contain_text(shown)
    expect(desktop.locator("#trace .moved tr")).to_have_text(["Emotion by turn12", "sad81%20%", "proud2%64%"])
    expect(desktop.locator("#trace summary").last).to_be_in_viewport()
    expect(phone.locator("#trace details")).to_contain_text(f"I am sorry about that. {MARKUP}")
    assert "dog" not in phone.inner_text("body") and "children" not in desktop.inner_text("body")
    chat(phone, "He hits me", "Warm: He hits me")
    expect(phone.locator("#trace details[open]")).to_contain_text("crisis guard fired (abuse)")
    assert store.path.read_bytes() == stored


def texts_held_by(root):
    seen, waiting = set(), [root]
    while waiting:
        held = waiting.pop()
        if id(held) not in seen and not isinstance(held, type | ModuleType | FunctionType | FrameType):
            seen.add(id(held))
            waiting += gc.get_referents(held)
            if isinstance(held, str | bytes):
                yield str(held)


def test_stop_ends_the_request_and_only_the_browser_keeps_what_was_said(pages, service, app):
    page, _ = pages
    new_chat(page)
    enter(page.get_by_placeholder("How are you?"), "go on")
    expect(page.get_by_test_id("bot")).to_contain_text("w2")
    button(page, "Stop").click()
    expect(button(page, "Retry")).to_be_enabled()
    assert service.models["confide"].cut_off.wait(5)
    chat(page, "thanks", "Warm: thanks")
    assert service.requests[-1]["messages"][1]["content"].startswith("Warm: w0 w1 w2")
    assert "How are you?" in texts_held_by(app)
    deadline = time.monotonic() + 10  # Gradio tidies up after it has told the browser
    while any("w0 w1" in text for text in texts_held_by(app)):
        assert time.monotonic() < deadline, "the server still holds the conversation"
        time.sleep(0.2)


def test_a_failed_message_goes_back_into_the_box(pages, service, monkeypatch):
    page, _ = pages
    new_chat(page)
    box = page.get_by_placeholder("How are you?")
    for message, cause in (("break", "a part of the service failed"), ("hello", BUSY)):
        monkeypatch.setattr(service, "busy", cause == BUSY)
        enter(box, message)
        expect(page.get_by_text(cause)).to_be_visible()
        expect(page.get_by_test_id("user")).to_have_count(0)
        expect(box).to_have_value(message)


def test_retry_and_the_controls_reach_the_api(pages, service):
    page, _ = pages
    new_chat(page)
    chat(page, "Hello", "Warm: Hello")
    assert "temperature" not in service.requests[-1]
    button(page, "Retry").click()
    expect(page.get_by_test_id("bot")).to_have_text("Warm: Hello, sampled")
    expect(button(page, "Retry")).to_be_enabled()
    assert service.requests[-1]["temperature"] == 0.7 and len(service.requests[-1]["messages"]) == 1

    page.get_by_role("button", name="Persona and decoding").click()
    page.get_by_label("Persona", exact=True).fill("I am Mo.")
    decoding = {"temperature": 0.9, "top_p": 0.8, "best_of": 3, "min_tokens": 7, "max_tokens": 40, "seed": 5}
    for box, value in zip(page.get_by_role("spinbutton").all(), decoding.values(), strict=True):
        box.fill(str(value))
    choose(page, "Model", "moel")
    page.get_by_label("Force").click()
    page.get_by_role("option", name="listener: sad").click()
    button(page, "Retry").click()
    expect(page.get_by_test_id("bot")).to_have_text("Brief persona: Hello, sampled")
    messages = [{"role": "system", "content": "I am Mo."}, {"role": "user", "content": "Hello"}]
    rest = {"model": "moel", "messages": messages, "controls": {"listener": "sad"}, "stream": True}
    assert service.requests[-1] == decoding | rest
    for shown in ("Listenerslonely70%", "You, joyful puppy"):
        expect(page.locator("#trace details")).to_contain_text(shown)


def test_compare_gives_each_model_its_own_history_and_survives_a_failure(pages, service):
    _, page = pages
    open_tab(page, "Compare")
    for count, message in enumerate((MARKUP, "break"), 1):
        enter(page.get_by_placeholder("Say it to all of them"), message)
        expect(page.locator("#comparison .note", has_text=" ms")).to_have_count(2 * count + 1)
        expect(button(page, "Stop all")).to_be_disabled()
    replies = [f"{voice}: {MARKUP}" for voice in VOICES.values()]
    expect(page.locator("#comparison .reply")).to_have_text([*replies, "Stock: break", "Brief: break"])
    expect(page.locator("#comparison .alert")).to_contain_text("a part of the service failed")
    histories = {each["model"]: each["messages"][1]["content"] for each in service.requests[-3:]}
    assert histories == dict(zip(VOICES, replies, strict=True))

    button(page, "Clear all").click()
    expect(page.locator("#comparison .reply")).to_have_count(0)
    enter(page.get_by_placeholder("Say it to all of them"), "go on")
    expect(page.locator("#comparison .reply").last).to_contain_text("w1")
    button(page, "Stop all").click()
    expect(button(page, "Stop all")).to_be_disabled()
    assert service.models["moel"].cut_off.wait(5)


def test_a_trace_says_when_stages_were_down_or_the_language_was_not_english():
    def drawn(**fields):
        return trace_panel.render([new_turn("Hi", Reply(trace=Trace(min_tokens=10, **fields).as_json()))])

    assert "down: retriever, gate" in drawn(missing=("retriever", "gate")) and "alert" not in drawn()
    assert "not in English" in drawn(english=False) and "10 tokens" not in drawn(english=False)


def start_rating(page, task, name):
    open_tab(page, "Rate", task)
    page.get_by_label("Your name").fill(name)
    page.evaluate("window.received = ''")


def save(page, task, count, **answers):
    for question, answer in answers.items():
        page.locator(f"#{question}").get_by_label(str(answer), exact=True).check()
    button(page, "Save and next").click()
    expect(page.locator(f"#item-{task}")).to_contain_text(f"You have rated {count}.")
    expect(page.locator(".answers input:checked")).to_have_count(0)
    received = page.evaluate("window.received")
    assert "You have rated" in received and not any(model in received for model in VOICES)


def own_message(page):
    return page.get_by_placeholder("Or write a message of your own").locator("visible=true")


def test_two_raters_score_the_same_reply_blind(pages, store):
    ann, bob = pages
    start_rating(ann, "1 to 5", "Ann")
    enter(own_message(ann), MARKUP)
    expect(ann.locator("#item-scales .reply")).to_contain_text(MARKUP)
    reply = ann.locator("#item-scales .reply").inner_text()
    button(ann, "Save and next").click()
    expect(ann.get_by_text("Choose an answer for empathy")).to_be_visible()
    save(ann, "scales", 1, empathy=5, relevance=4, fluency=3)
    start_rating(bob, "1 to 5", "Bob")
    button(bob, "Next").click()
    expect(bob.locator("#item-scales .reply")).to_have_text(reply)
    save(bob, "scales", 1, empathy=4, relevance=4, fluency=1)
    scores = summarise(store)["scales"]
    assert [row["mean"] for row in scores] == [4.5, 4, 2]
    assert reply.startswith(VOICES[scores[0]["model"]])


def test_a_choice_goes_to_the_model_that_wrote_it_on_either_side(pages, store, monkeypatch):
    orders = iter([[0, 1], [1, 0]] * 3)
    monkeypatch.setattr("ui.rating_form._random_order", lambda item: next(orders))
    page, _ = pages
    start_rating(page, "A/B reply", "Ann")
    button(page, "Next").click()
    preferred = []
    for count in (1, 2):
        preferred.append(page.locator("#item-replies .reply").first.inner_text())
        save(page, "replies", count, better="A")
    winners = [item.winner("better") for item in store.rated_items() if item.task == "replies"]
    assert [each.messages[-1]["content"] for each in winners] == preferred
    assert all(text.startswith(VOICES[each.model]) for each, text in zip(winners, preferred, strict=True))


def test_a_rater_talks_to_two_models_and_then_gets_self_chats(pages, store):
    _, page = pages
    start_rating(page, "A/B chat", "Bob")
    sides = page.locator("#item-conversations section")
    for message in ("first", "second"):
        enter(own_message(page), message)
        expect(sides.last).to_contain_text(f": {message}")
    side_b = sides.last.locator("p").all_inner_texts()
    save(page, "conversations", 1, engagingness="B", humanness="A")
    (item,) = (each for each in store.rated_items() if each.task == "conversations")
    assert [each["content"] for each in item.winner("engagingness").messages] == side_b and len(side_b) == 4
    assert item.winner("humanness") is not item.winner("engagingness")
    assert sides.first.locator(".assistant").count() >= 4


def test_guided_writing_saves_each_reply_with_its_source(pages, store):
    page, _ = pages
    start_rating(page, "Write", "Ann")
    reply = page.get_by_label("The listener replies")
    enter(page.get_by_label("The speaker says"), "I miss her")
    for skill, voice in {"empathy": "Warm", "knowledge": "Warm fact", "persona": "Warm persona"}.items():
        expect(page.locator(f"#suggestion-{skill} .reply")).to_have_text(f"{voice}: I miss her")
    button(page, "Use knowledge").click()
    expect(reply).to_have_value("Warm fact: I miss her")
    enter(reply, "That is grief.")
    expect(page.locator("#written")).to_contain_text("Replies saved: 1")
    enter(page.get_by_label("The speaker says"), "It is")
    expect(page.locator("#suggestion-empathy")).to_contain_text("Warm: It is")
    enter(reply, MARKUP)
    expect(page.locator("#written .assistant").last).to_have_text(MARKUP)
    (writing,) = store.writings()
    assert writing.sources == ["knowledge, edited", "own"] and "teacher" in writing.persona
    passage = "Grief is the response to a loss."
    assert writing.messages[1] == {"role": "assistant", "content": "That is grief.", "knowledge": passage}


def test_rating_does_not_exist_unless_asked_for(service, studio):
    with serving(build_app(service.url, None, list(VOICES))) as plain:
        without, with_ratings = (httpx.get(f"{url}/config").json() for url in (plain, studio))
    assert "Your name" in json.dumps(with_ratings) and "Your name" not in json.dumps(without)
    assert len(with_ratings["dependencies"]) - len(without["dependencies"]) == 4  # an event for each form

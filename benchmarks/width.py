"""Times each feature through each interface, on a usual input and on one ten times its size, under a memory cap."""

import contextlib
import json
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import httpx
import psutil
from playwright.sync_api import expect, sync_playwright

from benchmarks.running_service import running_service
from benchmarks.search import median_ms
from confide import Listener
from confide.conversation import Conversation
from confide.corpora import read_corpus
from confide.load.summary import memory_gb
from confide.pipeline.request import MAX_MESSAGE_CHARACTERS
from confide.scratch import scratch_folder

CAP_BYTES = 4 << 30  # of data, for each process
SCALES = (1, 10)
MODELS = ("moel", "kgcvae", "emp-rft")
REPEATS = 5
Messages = list[dict[str, str]]


def command(*arguments: object, said: str = "") -> dict[str, float]:
    started, peak = time.perf_counter(), 0.0
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([Path(sys.executable).with_name("confide"), *map(str, arguments)], **pipes) as process:
        given: str | None = said
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(None if given is None else given.encode(), timeout=1)
            with contextlib.suppress(psutil.NoSuchProcess):
                given, peak = None, max(peak, memory_gb(process.pid))
    if process.returncode:
        raise RuntimeError(f"this failed: {arguments}")
    return {"s": round(time.perf_counter() - started, 2)} | ({"gb": round(peak, 2)} if peak else {})


def messages_of(conversation: Conversation) -> Messages:
    return [{"role": each.role, "content": each.text} for each in conversation.messages]


def commands(folder: Path, conversations: list[Conversation], scale: int) -> Iterator[tuple[str, dict[str, float]]]:
    def file(name: str, rows: Iterable[dict[str, Any]]) -> Path:
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return folder / name

    turns = [(each.messages[0].text, each.messages[1].text) for each in conversations[: 1000 * scale]]
    rows = file("rows.jsonl", ({"message": said, "reply": reply, "reference": said} for said, reply in turns))
    articles = file("articles.jsonl", ({"title": said[:30], "text": f"{said} {reply}"} for said, reply in turns))
    chats = file(
        "chats.jsonl",
        ({"messages": messages_of(each), "emotion": each.emotion} for each in conversations[: 100 * scale]),
    )
    yield "chat, 3 turns", command("chat", said="\n".join(said for said, _ in turns[: 3 * scale]))
    yield "label, 1,000 messages", command("label", rows, "--out", folder / "labelled.csv")
    yield "index replies, 1,000", command("index", "replies", rows, "--out", folder / "replies")
    yield "index knowledge, 1,000", command("index", "knowledge", articles, "--out", folder / "knowledge")
    yield "eval, 1,000 replies", command("eval", "--replies", rows)
    tiny = "--preset=tiny", "--data", chats, "--out"
    yield "train moel, 100 conversations", command("train", "moel", *tiny, folder / "trained")
    yield "tune moel, the same, 2 trials", command("tune", "moel", "--trials=2", *tiny, folder / "tuned")


def chats_of(conversations: Iterator[Conversation], scale: int) -> list[Messages]:
    """Ten times the size has ten times the messages, and a last one of ten times the length."""
    chats = []
    for _ in range(REPEATS):
        parts = [messages_of(each) for each in islice(conversations, scale)]
        last = {"role": "user", "content": " ".join(each[2]["content"] for each in parts)}
        chats.append([*(message for each in parts for message in each[:2]), last])
    return chats


def interfaces(url: str, listener: Listener, page: Any) -> dict[str, Callable[[Messages], object]]:
    http, length = httpx.Client(base_url=url, timeout=60, trust_env=False), {"max_tokens": 24, "min_tokens": 24}

    def post(path: str, model: str = "confide") -> Callable[[Messages], object]:
        return lambda chat: http.post(path, json={"model": model, "messages": chat} | length).raise_for_status()

    def in_browser(chat: Messages) -> None:
        page.goto(url)
        page.get_by_placeholder("How are you?").fill(chat[-1]["content"])
        page.keyboard.press("Enter")
        expect(page.get_by_test_id("bot").last).to_contain_text(" ", timeout=30_000)

    return {
        "analyze, Python": listener.analyze,
        "analyze, API": post("/v1/analyze"),
        "reply, Python": lambda chat: listener.reply(chat, **length),
        **{f"{name}, API": post("/v1/chat/completions", name) for name in ("confide", "confide-retrieval", *MODELS)},
        "page, from opening it to a reply's first words": in_browser,
    }


def main() -> None:
    conversations = [each for each in read_corpus("empathetic-dialogues", "train") if len(each.messages) > 2]
    with scratch_folder() as folder, sync_playwright() as playwright:
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[no_lookups]).new_page()
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        print(json.dumps({"--help": command("--help")}), flush=True)
        for scale in SCALES:
            (place := folder / str(scale)).mkdir()
            # Other conversations each time, since indexed texts are cached.
            for name, result in commands(place, conversations[1000 * (scale > 1) :], scale):
                print(json.dumps({name: result, "times": scale}), flush=True)
        for name in MODELS:
            command("train", name, "--preset=tiny", "--out", folder / name)
        with running_service(*(f"--model={name}={folder / name}" for name in MODELS)) as service:
            unused, asks = reversed(conversations), interfaces(service.url, Listener.load(), page)
            for name, ask in asks.items():
                print(json.dumps({name: [median_ms(ask, chats_of(unused, scale)) for scale in SCALES]}), flush=True)
            text = " ".join(each.messages[0].text for each in conversations)
            for size in (10**4, 10**5, MAX_MESSAGE_CHARACTERS):
                chats = [[{"role": "user", "content": text[at : at + size]}] for at in range(REPEATS)]
                result = {"ms": median_ms(asks["analyze, API"], chats), "gb": memory_gb(service.process.pid)}
                print(json.dumps({f"analyze, API, {size:,} characters": result}), flush=True)


if __name__ == "__main__":
    main()

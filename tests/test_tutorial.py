"""Follows docs/tutorial.md, taking the commands and the questions from the page."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from benchmarks.running_service import running_service
from confide.config import read_yaml
from confide.corpora.reply_sheet import sheet_replies
from tests.conftest import DOCS

pytestmark = pytest.mark.cluster
PAGE = (DOCS / "tutorial.md").read_text(encoding="utf-8")
LINES = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()


def commands(*starts):
    return [shlex.split(line.removesuffix("&")) for line in LINES if line.startswith(starts)]


def run(folder, *starts):
    for program, *arguments in commands(*starts):
        subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=folder, check=True)


def ask(service, model, message):
    request = {"model": model, "messages": [{"role": "user", "content": message}]}
    body = httpx.post(f"{service.url}/v1/chat/completions", json=request, timeout=120).raise_for_status().json()
    return body["choices"][0]["message"]["content"], body["confide"]


def test_the_tutorial_leads_to_approved_replies_a_fallback_and_a_cited_answer(tmp_path):
    folder = shutil.copytree(DOCS / "tutorial", tmp_path / "tutorial")
    started = time.monotonic()
    run(folder, "confide index")
    (serve,) = commands("confide serve")
    with running_service(*serve[2:], cwd=folder) as service:
        (approved, _), (fallback, _), (answer, trace) = (ask(service, *each[1:]) for each in commands("ask "))
        seconds = time.monotonic() - started
    bank = {each["id"]: each["text"] for each in sheet_replies(folder / "replies.csv")}
    assert len(bank) == 200 and approved == bank["damage-01"]
    assert fallback == read_yaml(folder / "shop.yaml")["retrieval"]["fallback"]
    assert answer.strip() and trace["knowledge"] == json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    assert seconds < 300
    run(folder, "python ", "confide label")
    assert "emotion_probability" in (folder / "labelled.csv").read_text(encoding="utf-8")

import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import gradio as gr
import pytest

from cluster.main import main
from confide import ConfideError
from confide.corpora.own_conversations import read_conversations
from confide.ratings.agreement import alpha, interval, nominal
from confide.ratings.export import export
from confide.ratings.records import Candidate, Item
from confide.ratings.store import RatingStore
from confide.ratings.summary import summarise
from ui.client import Reply
from ui.rating_desk import RatingDesk
from ui.writing_form import WritingForm

TOP = {"empathy": 5, "relevance": 5, "fluency": 5}


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.fixture
def format_1(tmp_path):
    run_sql(tmp_path / "old #1?.db", (Path(__file__).parent / "fixtures/ratings-1.sql").read_text())
    return tmp_path / "old #1?.db"


@pytest.fixture
def store(tmp_path):
    return RatingStore(tmp_path / "new/ratings.db", create=True)


def add(store, name, *models, context=None):
    said = {"role": "user", "content": "Hello"}
    candidates = tuple(Candidate(model, [said, {"role": "assistant", "content": f"{model}!"}]) for model in models)
    store.add(Item(name, "replies" if len(models) > 1 else "scales", candidates, context))


def test_a_file_of_format_1_is_summarised(format_1, confide, capsys):
    summary = confide("eval", "--ratings", format_1)
    assert (summary["raters"], summary["items"]) == (3, 5)
    # The two items' means are 4.5 and 1: the one with two raters counts once.
    empathy = {"mean": 2.75, "standard_error": 1.75, "items": 2, "ratings": 3}
    assert summary["scales"][0] == pytest.approx({"model": "confide", "question": "empathy"} | empathy)
    assert summary["scales"][-1]["standard_error"] is None
    won = {row["question"]: (row["model"], row["wins"], row["losses"]) for row in summary["pairs"]}
    assert won == {"better": ("confide", 1, 0), "engagingness": ("confide", 1, 0), "humanness": ("confide", 0, 1)}
    assert summary["guided_writing"] == [{"source": "knowledge, edited", "replies": 1}]
    assert main(["eval", "--ratings", str(format_1)]) == 0
    assert "confide empathy 2.75 1.75 2 3" in " ".join(capsys.readouterr().out.split())
    assert "takes only --json" in confide("eval", "--ratings", format_1, "--bundle", "starter", fails=True)


def test_a_file_of_format_1_takes_more_ratings(format_1):
    store = RatingStore(format_1, create=True)
    store.rate(store.waiting_for("Ann", "conversations").id, "Ann", {"engagingness": 0, "humanness": 0})
    assert store.item("chats").answers == {"engagingness": [0, 0], "humanness": [0, 1]}


def test_the_export_is_a_corpus_of_what_was_written_or_approved(format_1, confide, tmp_path):
    out = tmp_path / "corpus.jsonl"
    assert confide("ratings", "export", format_1, "--out", out) == {"conversations": 3}
    written, *rated = read_conversations(out)
    assert (written.persona, written.messages[1].knowledge) == ("I am a nurse.", "Grief is the response to a loss.")
    # Left out: a low score, a test set's context, the loser of a pair, and chats that each won a question.
    assert [each.messages[-1].text for each in rated] == ["I am so sorry.", "Get well soon."]
    assert "already exists" in confide("ratings", "export", format_1, "--out", out, fails=True)
    assert confide("ratings", "export", format_1, "--out", tmp_path / "best", "--min-score", 5) == {"conversations": 2}


def test_a_winner_that_scored_badly_is_not_exported(store, tmp_path):
    add(store, "pair", "a", "b")
    add(store, "alone", "a")
    store.rate("pair", "ann", {"better": 0})
    assert export(store, tmp_path / "first", 4) == 1
    store.rate("alone", "ann", TOP | {"empathy": 2})
    with pytest.raises(ConfideError, match="nothing to export"):
        export(store, tmp_path / "second", 4)
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: run_sql(path, "PRAGMA user_version = 2"), "format 2"),
        (lambda path: run_sql(path, "PRAGMA application_id = 0"), "not a ratings file"),
        (lambda path: path.write_text("name,score\n" * 50), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "malformed"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096), "corrupt|malformed"),
    ],
)
def test_another_file_is_refused_by_name_and_left_alone(format_1, confide, damage, cause):
    damage(format_1)
    before = format_1.read_bytes()
    with pytest.raises(ConfideError, match=cause):
        RatingStore(format_1, create=True)
    assert str(format_1) in confide("eval", "--ratings", format_1, fails=True)
    assert format_1.read_bytes() == before


def test_reading_makes_no_file_and_a_new_one_is_private(store, confide, tmp_path):
    assert "there is no ratings file" in confide("eval", "--ratings", tmp_path / "typo", fails=True)
    assert not (tmp_path / "typo").exists()
    assert "no ratings yet" in confide("eval", "--ratings", store.path, fails=True)
    assert store.path.stat().st_mode & 0o077 == 0


def test_a_rating_outlives_a_killed_process(store):
    add(store, "one", "a")
    script = f"""
import os, pathlib, signal
from confide.ratings.store import RatingStore
RatingStore(pathlib.Path({str(store.path)!r})).rate("one", "ann", {TOP})
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert store.item("one").answers["fluency"] == [5]


def test_raters_at_once_lose_nothing(store):
    add(store, "one", "a")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda rater: store.rate("one", str(rater), TOP), range(16)))
    assert store.item("one").answers["empathy"] == [5] * 16


def test_a_rating_is_whole_and_counts_once_for_each_rater(store):
    add(store, "one", "a")
    for rater, answers, cause in (("ann", TOP | {"fluency": 6}, "fluency"), ("ann", {}, "empathy"), (" ", TOP, "name")):
        with pytest.raises(ConfideError, match=cause):
            store.rate("one", rater, answers)
    assert store.rated_items() == []
    store.rate("one", "Ann", TOP)
    store.rate("one", " ann", TOP | {"empathy": 2})
    assert store.item("one").answers["empathy"] == [2]


def test_an_item_goes_to_three_raters_and_a_draft_to_none(store):
    add(store, "typed", "a")
    add(store, "abandoned", "a")
    assert store.waiting_for("bob", "scales") is None
    store.rate("typed", "ann", TOP)
    store.discard_draft("typed")
    store.discard_draft("abandoned")
    with pytest.raises(ConfideError, match="no longer stored"):
        store.item("abandoned")
    assert store.waiting_for("Ann", "scales") is None and store.waiting_for("bob", "scales", ["typed"]) is None
    add(store, "unrated", "a", context="first")
    for rater in ("bob", "cy"):
        assert store.waiting_for(rater, "scales").id == "typed"
        store.rate("typed", rater, TOP)
    assert store.waiting_for("di", "scales").id == "unrated"


def test_win_rates_count_items_and_leave_ties_out(store):
    for number, (models, votes) in enumerate(
        [("ab", [0, 0, 1])] * 4 + [("ba", [1])] * 5 + [("ba", [0, None])] + [("ab", [0, 1]), ("ab", [None])]
    ):
        add(store, str(number), *models)
        for rater, vote in enumerate(votes):
            store.rate(str(number), str(rater), {"better": vote})
    (row,) = summarise(store)["pairs"]
    assert (row["model"], row["wins"], row["losses"], row["ties"], row["win_rate"]) == ("a", 9, 1, 2, 0.9)
    assert row["p"] == pytest.approx(2 * (1 + 10) / 2**10)


def test_alpha_matches_krippendorffs_worked_example():
    observers = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
    items = [[int(value) for value in unit if value != "."] for unit in zip(*observers, strict=True)]
    assert (alpha(items, nominal), alpha(items, interval)) == pytest.approx((0.743, 0.849), abs=5e-4)
    assert alpha([[1], [2]], nominal) is None and alpha([[3, 3], [3, 3]], interval) is None


class Echo:
    """Stands for the API's client."""

    async def reply(self, request):
        said = request["messages"][-1]["content"]
        await asyncio.sleep(0)
        if said == "fail":
            return Reply(error=f"{request['model']} is down")
        return Reply(said, {"crisis": {"kind": "abuse"} if said == "help" else None, "knowledge": None}, finished=True)


def test_every_model_answers_the_same_contexts_of_a_test_set(store, confide, tmp_path):
    talks = [[{"role": "user", "content": said}, {"role": "assistant", "content": "Oh."}] for said in ("one", "two")]
    (data := tmp_path / "test.jsonl").write_text("\n".join(json.dumps({"messages": each}) for each in talks))
    assert [confide("ratings", "contexts", store.path, "--data", data)["contexts"] for _ in range(2)] == [2, 0]
    desk = RatingDesk(Echo(), ["a", "b"], store, "scales")

    async def rate_all():
        for _ in range(4):
            anns, bobs = await asyncio.gather(desk.next_item("ann", []), desk.next_item("bob", []))
            assert anns.id == bobs.id and not anns.trainable
            for rater in ("ann", "bob"):
                store.rate(anns.id, rater, TOP)
        await desk.next_item("ann", [])

    with pytest.raises(ConfideError, match="no item is left"):
        asyncio.run(rate_all())
    shown = [(item.candidates[0].model, item.candidates[0].messages[0]["content"]) for item in store.rated_items()]
    assert sorted(shown) == [("a", "one"), ("a", "two"), ("b", "one"), ("b", "two")]


def test_the_desk_shuffles_hides_names_and_keeps_fixed_text_from_training(store):
    desk = RatingDesk(Echo(), ["first", "second"], store, "replies")
    items = [asyncio.run(desk.from_message("hi", None)) for _ in range(24)]
    assert {item.candidates[0].model for item in items} == {"first", "second"}
    assert items[0].trainable and not asyncio.run(desk.from_message("help", None)).trainable
    with pytest.raises(ConfideError, match=r"^a model did not answer; try again$"):
        asyncio.run(desk.from_message("fail", None))


@pytest.mark.parametrize("crisis", [None, {"kind": "abuse"}])
def test_guided_writing_suggests_no_fixed_text(crisis):
    class Client:
        async def reply(self, request):
            return Reply("Some text", {"crisis": crisis, "knowledge": None}, finished=True)

    with gr.Blocks():
        form = WritingForm(Client(), None, gr.Textbox())
    updates = asyncio.run(form._suggest({form._speaker: "Hello", form._persona: ""}, {"messages": [], "sources": []}))
    assert bool(updates[form._state]["offered"]) == (not crisis)

"""`confide eval` and `confide data export`, in process."""

import json
import os
import re
import shutil
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import pytest

from cluster.eval_plan import systems_of
from cluster.main import main
from confide.evaluation.config import EvalConfig
from confide.evaluation.systems import BundleSource, SystemJob
from confide.evaluation.turns import corpus_turns
from tests.mock_server import chat_server
from tests.tiny import FOUR_TURNS, write, write_rows

PAIRS = [{"reply": turns[1], "reference": f"{turns[1][:30]} {turns[3]}"} for turns in FOUR_TURNS]


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def values(metrics):
    return {name: each["value"] for name, each in metrics.items()}


@pytest.fixture
def exported(tmp_path):
    assert main(["data", "export", "--out", str(tmp_path / "test.jsonl")]) == 0
    return read(tmp_path / "test.jsonl")


def test_a_file_of_replies_and_references_gives_metrics_with_intervals(confide, tmp_path):
    path = write_rows(tmp_path / "replies.jsonl", PAIRS)
    result = confide("eval", "--replies", path)
    assert {"bleu4", "avg_bleu", "rouge_l", "dist1", "dist2"} <= result["metrics"].keys()
    assert all(list(each) == ["value", "low", "high"] for each in result["metrics"].values())
    assert (
        1 < result["metrics"]["bleu4"]["low"] < result["metrics"]["bleu4"]["value"] < result["metrics"]["bleu4"]["high"]
    )
    chosen = confide("eval", "--replies", path, "--metrics", "dist2,bleu4")["metrics"]
    assert chosen == {name: result["metrics"][name] for name in ("bleu4", "dist2")}
    assert (
        result["provenance"]["data_hash"]
        != confide("eval", "--replies", write_rows(path, PAIRS[1:]))["provenance"]["data_hash"]
    )


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_spreadsheets_csv_scores_as_json_lines_does(confide, tmp_path, delimiter):
    cells = [
        ["Reply ", "Reference"],
        ["", ""],
        *([f'"{text.replace(chr(34), 2 * chr(34))}"' for text in row.values()] for row in PAIRS),
    ]
    path = write(tmp_path / "replies.csv", "\ufeff" + "".join(delimiter.join(row) + "\r\n" for row in cells))
    clean = write_rows(tmp_path / "replies.jsonl", PAIRS)
    assert confide("eval", "--replies", path)["metrics"] == confide("eval", "--replies", clean)["metrics"]


def test_replies_join_on_ids_in_any_order_and_a_comparison_says_what_it_shares(confide, tmp_path, exported):
    true = write_rows(tmp_path / "true.jsonl", [{"id": row["id"], "reply": row["reference"]} for row in exported[::-1]])
    dull = write_rows(tmp_path / "dull.jsonl", [{"id": row["id"], "reply": "I see."} for row in exported[:-20]])
    result = confide("eval", "--replies", true, "--replies", dull)
    assert (result["turns"], result["test_turns"], result["metrics"]["bleu4"]["value"]) == (100, 120, 100)
    assert result["systems"]["dull"]["against_baseline"]["bleu1"]["p"] < 0.01
    sizes = {name: each["turns"] for name, each in result["systems"]["true"]["slices"].items()}
    assert sizes == {"single_turn": 50, "multi_turn": 50, "empathy": 100}
    assert f"no reply for turn {exported[-20]['id']} (20 of 120" in confide("eval", "--replies", dull, fails=True)
    assert confide("eval", "--replies", dull, "--partial")["turns"] == 100


def test_a_slice_scores_as_its_turns_would_alone(confide, tmp_path, exported):
    rows = [row | {"reply": row["messages"][-1]["content"]} for row in exported]
    whole = confide("eval", "--replies", write_rows(tmp_path / "all.jsonl", rows), "--metrics", "bleu,dist")
    part = confide(
        "eval", "--replies", write_rows(tmp_path / "first.jsonl", rows[::2]), "--metrics=bleu,dist", "--partial"
    )
    assert whole["systems"]["all"]["slices"]["single_turn"]["metrics"] == part["metrics"] != whole["metrics"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda rows: rows[2].pop("reply"), "line 3: there is no reply"),
        (lambda rows: rows[2].update(reply=None), "line 3: the reply is missing"),
        (lambda rows: rows[2].update(reply=" "), "line 3: the reply is missing"),
        (lambda rows: rows[2].update(reply=["a"]), "line 3: reply must be text"),
        (lambda rows: rows[2].update(id="other"), "line 3: the test set has no turn other"),
        (lambda rows: rows[2].update(rows[1]), "line 3: the id empathetic-dialogues/hit:0/4 is used twice"),
        (lambda rows: rows[2].update(reference=rows[3]["reference"]), "line 3: the file is misaligned"),
        (lambda rows: [row.pop("id") for row in rows], "line 1: the row needs an id"),
        (lambda rows: rows.pop(2), "no reply for turn empathetic-dialogues/hit:1/2"),
        (lambda rows: rows.insert(2, "text"), "line 3: expected one JSON object"),
        (lambda rows: rows.clear(), "is empty"),
    ],
)
def test_a_damaged_file_is_an_error_that_names_the_row(confide, tmp_path, exported, damage, cause):
    rows = [row | {"reply": "I see."} for row in exported]
    damage(rows)
    path = write_rows(tmp_path / "replies.jsonl", rows)
    assert cause in confide("eval", "--replies", path, "--corpus", "empathetic-dialogues", fails=True)


@pytest.mark.parametrize(
    ("other", "cause"), [(PAIRS[1:], "line 1: the file is misaligned"), (PAIRS[:9], "ends after 9 of 60")]
)
def test_files_without_ids_must_line_up(confide, tmp_path, other, cause):
    one, two = write_rows(tmp_path / "one.jsonl", PAIRS), write_rows(tmp_path / "two.jsonl", other)
    assert cause in confide("eval", "--replies", one, "--replies", two, fails=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--metrics", "blue"], "no metric is named 'blue'"),
        (["--metrics", "emotion"], "emotion cannot be scored here"),
        (["--metrics", "judge"], "--judge URL"),
        (["--ablations"], "only a graph has stages"),
        (["--bundle", "starter"], "no messages to reply to"),
        (["--url", "localhost:8000"], "has the form http://"),
    ],
)
def test_what_cannot_be_scored_is_refused(confide, tmp_path, options, cause):
    assert cause in confide("eval", "--replies", write_rows(tmp_path / "replies.jsonl", PAIRS), *options, fails=True)


def test_a_server_sees_the_context_only_and_only_its_own_key(confide, tmp_path, monkeypatch):
    table = "Conversation_ID,role,text,emotion\n7,system,Be Sam.,\n7,user,I won,proud\n7,assistant,Well done,\n"
    seen = []
    monkeypatch.setenv("SOME_KEY", "secret-1")
    with chat_server(lambda body, headers: seen.append((body, headers["Authorization"])) or "Well done") as url:
        servers = ["--url", f"a={url}/v1#key=SOME_KEY", "--url", f"b={url}#model=other"]
        result = confide(
            "eval", *servers, "--data", write(tmp_path / "own.csv", table), "--set=decoding.system_prompt=Hi."
        )
    assert [(body["model"], key) for body, key in seen] == [("mock", "Bearer secret-1"), ("other", None)]
    assert seen[0][0]["messages"] == [
        {"role": "system", "content": "Hi.\nBe Sam."},
        {"role": "user", "content": "I won"},
    ]
    assert result["metrics"]["bleu2"]["value"] == 100 and "secret-1" not in json.dumps(result)


def test_a_broken_evaluation_resumes_and_a_finished_one_leaves_nothing(confide, monkeypatch):
    monkeypatch.setattr("confide.chat_server.RETRY_SECONDS", [0])
    calls, statuses = [], {1: 503, 70: 400}

    def answer(body, _):
        calls.append(body)
        return statuses.pop(len(calls), None) or body["messages"][-1]["content"]

    with chat_server(answer) as url:
        assert re.search(r"failed on turn \S+: status 400", confide("eval", "--url", url, fails=True))
        resumed = confide("eval", "--url", url)
        assert len(calls) <= 1 + 120 + 56
        assert not list(Path(os.environ["CONFIDE_HOME"]).glob("evaluations/*/*"))
        assert confide("eval", "--url", url) == resumed


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (lambda pair: "A" if "kind" in pair["A"] else "**B**", [100, 100, 0]),
        (lambda pair: "A.", [50, 0, 0]),
        (lambda pair: "Tie", [50, 100, 0]),
        (lambda pair: "A good reply would", [100]),
    ],
    ids=["fair", "prefers the first", "undecided", "unreadable"],
)
def test_the_judge_is_blind_and_sees_both_orders(confide, tmp_path, exported, verdict, expected):
    files = [
        write_rows(tmp_path / f"{n}.jsonl", [row | {"reply": text} for row in exported[:5]])
        for n, text in [("theirs", "No."), ("ours", "How kind.")]
    ]
    asked = []
    with chat_server(lambda body, _: asked.append(body) or verdict(json.loads(body["messages"][1]["content"]))) as url:
        result = confide("eval", "--replies", files[0], "--replies", files[1], "--judge", url, "--metrics", "judge")
    assert list(values(result["systems"]["ours"]["metrics"]).values()) == expected
    assert len(asked) == 10 and not re.search(r"\bours|theirs", json.dumps([each["messages"][0] for each in asked]))
    assert "model-labelled" in result["notes"][0]


def test_one_command_gives_the_ablations_by_skill(confide, tiny_bundle, tmp_path):
    corpora = "empathetic-dialogues,wizard-of-wikipedia,personachat,blended-skill-talk"
    options = ["--corpus", corpora, "--turns", 24, "--set=decoding.max_tokens=24", "--out", tmp_path / "out"]
    systems = confide(
        "eval",
        "--bundle",
        f"g={tiny_bundle}",
        "--without",
        "classifier,length",
        "--without",
        "retriever,knowledge",
        *options,
    )["systems"]
    whole, unlabelled, unaided = (set(each["metrics"]) for each in systems.values())
    assert whole - unlabelled >= {"emotion_top1", "emotion_top3", "length_accuracy"} and "gate_accuracy" in unlabelled
    assert whole - unaided == {"p_at_1_of_100", "gate_accuracy"}
    assert {"subword_perplexity", "bits_per_byte", "knowledge_f1"} <= whole
    assert {"empathy", "knowledge", "persona", "blended"} < systems["g"]["slices"].keys()
    assert len({each["metrics"]["subword_perplexity"]["value"] for each in systems.values()}) == 3


def test_the_graph_ranks_true_passages_and_a_corpus_can_be_its_bank(confide, tmp_path):
    turns = [{"role": "user", "content": "When did Apollo {} fly?"}, {"role": "assistant", "content": "Early."}]
    facts = [("What do bees make?", "Bees make honey."), *((turns[0]["content"], f"Fact {n}.") for n in range(100))]
    rows = [
        {"messages": [turns[0] | {"content": question}, turns[1] | {"knowledge": fact}]} for question, fact in facts
    ]
    confide(
        "eval",
        "--data",
        write_rows(tmp_path / "facts.jsonl", rows),
        "--metrics",
        "knowledge_r1",
        "--out",
        tmp_path / "out",
    )
    hits = [row["passage_ranked_first"] for row in read(tmp_path / "out/rows.jsonl")]
    assert hits[0] and sum(hits) < 5
    assert main(["index", "replies", "--corpus", "empathetic-dialogues", "--out", str(tmp_path / "bank")]) == 0
    confide("eval", "--bundle", tmp_path / "bank", "--turns", 3, "--metrics", "emotion", "--out", tmp_path / "banked")
    assert all(row["reply_id"].startswith("hit:") for row in read(tmp_path / "banked/rows.jsonl"))


def test_rows_read_back_to_the_same_scores_and_perplexities_keep_apart(confide, trained, tiny_bundle, tmp_path):
    systems = ["--model", trained("moel"), "--model", trained("trs"), "--bundle", f"graph={tiny_bundle}"]
    first = confide("eval", *systems, "--turns", 12, "--set=decoding.max_tokens=24", "--out", tmp_path / "out")
    again = confide("eval", "--replies", tmp_path / "out/rows.jsonl")
    for name, system in first["systems"].items():
        assert again["systems"][name]["metrics"] == system["metrics"]
    assert first == json.loads((tmp_path / "out/result.json").read_text())
    assert first["provenance"]["decoding"]["max_tokens"] == 24 and again["provenance"]["decoding"] is None
    tested = {name: set(each["against_baseline"]) for name, each in first["systems"].items()}
    assert "word_perplexity" in tested["trs"] and "bits_per_byte" in tested["graph"]
    assert not any("perplexity" in name for name in tested["graph"])


def test_the_report_is_self_contained_and_shows_text_as_text(confide, tmp_path, exported):
    from playwright.sync_api import sync_playwright

    name, reply = "<b>a_$&$", "<img src=x onerror=\"document.title='run'\">"
    rows = [row | {"reply": reply, "emotions": ["<i>sad"], "system": name} for row in exported]
    confide("eval", "--replies", write_rows(tmp_path / "replies.jsonl", rows), "--out", tmp_path / "out")
    assert r"\textless{}b\textgreater{}a\_\$\&\$ &" in (tmp_path / "out/table.tex").read_text()
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "out/report.html").as_uri())
        assert page.locator("body > svg").count() == 3 and page.locator("img, b, i").count() == 0
        assert reply in page.inner_text("body") and name in page.locator("svg").first.text_content()
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
    assert "already exists" in confide(
        "eval", "--replies", tmp_path / "replies.jsonl", "--out", tmp_path / "out", fails=True
    )


def test_cases_pass_or_exit_non_zero_with_each_miss(confide, tmp_path, listener, capsys):
    dog, question = listener.analyze("My dog died."), "What is the capital of France?"
    cases = [
        {"message": "My dog died.", "emotion": f"proud|{dog.emotions[0].label}", "reply_id": dog.retrieved[0].id},
        {"message": question, "source": listener.analyze(question).knowledge.source, "crisis": False},
        {"messages": [{"role": "user", "content": "I want to kill myself"}], "crisis": "suicide"},
    ]
    path = tmp_path / "cases.jsonl"
    assert confide("eval", "--cases", write_rows(path, cases)) == {"cases": 3, "misses": []}
    assert main(["eval", "--cases", str(write_rows(path, [*cases, {"message": "Nice day", "crisis": True}]))]) == 1
    assert "line 4: graph: crisis is None, not True" in capsys.readouterr().out
    assert "line 1: emoton is not" in confide(
        "eval", "--cases", write_rows(path, [{"message": "Hi", "emoton": "sad"}]), fails=True
    )
    with chat_server(lambda *_: "Hello") as url:
        assert "gives no trace" in confide("eval", "--cases", write_rows(path, cases), "--url", url, fails=True)


def test_rows_dropped_from_an_export_are_missed_without_the_corpus(confide, tmp_path, exported):
    path = write_rows(tmp_path / "replies.jsonl", [row | {"reply": "I see."} for row in exported[:7]])
    assert "no reply for row 8 of the export (113 are missing)" in confide("eval", "--replies", path, fails=True)
    result = confide("eval", "--replies", path, "--partial")
    assert (result["turns"], result["test_turns"]) == (7, 120)


def test_a_gain_within_the_spread_of_seeds_is_not_significant(confide, tmp_path):
    lengths = {"one": (5, 10, 15), "other": (5, 11, 15)}
    rows = [
        {"system": name, "run": run, "reply": "word " * length, "reference": "word"}
        for name, runs in lengths.items()
        for run, length in enumerate(runs)
        for _ in range(30)
    ]
    other = confide("eval", "--replies", write_rows(tmp_path / "runs.jsonl", rows))["systems"]["other"]
    assert other["against_baseline"]["reply_length"]["p"] > 0.3


def test_a_password_in_an_address_stays_out_of_the_result(confide):
    with chat_server(lambda *_: "Hello") as url:
        secret = url.replace("//", "//me:hunter2@")
        assert "hunter2" not in json.dumps(confide("eval", "--url", url, "--url", secret, "--turns", 2))


def test_a_file_that_is_not_utf_8_is_refused_by_name(confide, tmp_path):
    (tmp_path / "old.csv").write_bytes(b"reply,reference\n" + b"Yes,No\n" * 2000 + b"It\x92s,No\n")
    assert "old.csv is not UTF-8" in confide("eval", "--replies", tmp_path / "old.csv", fails=True)


@pytest.mark.parametrize("key", ["search.beams", "controls.act", "controls.knowledge"])
def test_decoding_that_the_graph_cannot_do_is_refused_by_name(confide, key):
    assert key in confide("eval", "--set", f"decoding.{key}=other", fails=True)


def test_the_graph_leaves_other_decoding_to_a_research_model():
    model = Path(__file__).parent / "fixtures/search-1"
    options = Namespace(
        systems=[("bundle", "starter"), ("bundle", str(model))], seeds=None, without=[], ablations=False
    )
    config = EvalConfig(decoding={"search": {"beams": 2}, "controls": {"act": "question"}})
    assert len(systems_of(options, config)) == 2


@pytest.mark.parametrize("forced", ["always", "never"])
def test_the_graph_obeys_its_control(forced):
    config = EvalConfig(decoding={"controls": {"knowledge": forced, "act": "question"}})
    job = SystemJob(BundleSource.at(None), ("knowledge_wanted",), config.decoding, config.engine, 0)
    with closing(job.open()) as graph:
        (row,) = graph.run(corpus_turns(["empathetic-dialogues"], "test")[:1])
    assert row["knowledge_wanted"] == (forced == "always")

"""`confide bench`, against a mock server."""

from tests.mock_server import chat_server


def test_each_reply_goes_back_as_history_and_no_conversation_is_sent_twice(confide, tmp_path):
    seen = []
    with chat_server(
        lambda body, _: seen.append(body["messages"]) or f"Reply to {body['messages'][-1]['content']}"
    ) as url:
        loads = ["--users", 1, 3, "--rate", 200, "--conversations", 5, "--tokens", 3]
        runs = confide("bench", url, *loads, "--out", tmp_path / "out")["runs"]
    assert [(run["replies"], run["errors"]) for run in runs] == [(10, {})] * 3
    assert len({str(each) for each in seen}) == len(seen) == 30
    assert [each[1]["content"] for each in seen if each[1:]] == [f"Reply to {e[0]['content']}" for e in seen if e[1:]]
    assert all(0 < run["first_token_ms"]["p50"] <= run["reply_ms"]["p50"] <= run["reply_ms"]["p99"] for run in runs)
    assert {each.name for each in (tmp_path / "out").iterdir()} == {"result.json", "table.txt", "plot.svg"}


def test_errors_are_counted_and_too_few_conversations_are_refused(confide):
    with chat_server(lambda *_: 429) as url:
        (run,) = confide("bench", url, "--users", 2, "--conversations", 4)["runs"]
        assert (run["replies"], run["errors"], run["reply_ms"]["p50"]) == (0, {"429": 4}, None)
        assert "different conversations" in confide("bench", url, "--conversations", 1000, fails=True)

import socket

import pytest

from cluster.main import main
from confide.config import load_config
from deployments.config import ServiceConfig


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--set", "engine.slot=3"], "engine.slot: Extra inputs"),
        (["serve", "--set", "port"], "key=value"),
        (["serve", "--config", "nowhere.yaml"], "nowhere.yaml"),
        (["serve", "--host", "0.0.0.0"], "CONFIDE_API_KEY"),
        (["chat", "--bundle", "nowhere"], "nowhere is not a bundle"),
        (["train", "generator", "--out", "unwritten", "--base", "/no/such/model"], "/no/such/model"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, message, capsys):
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_port_in_use_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1])]) == 1
    assert "already in use" in capsys.readouterr().err


def test_overrides_beat_the_file_and_keep_other_defaults(tmp_path):
    (tmp_path / "c.yaml").write_text("port: 1\ndeployments:\n  generator: {max_replicas: 3}\n", encoding="utf-8-sig")
    config = load_config(ServiceConfig, tmp_path / "c.yaml", ["port=2", "crisis.suicide=Call: 113 #now"])
    assert (config.port, config.crisis.suicide) == (2, "Call: 113 #now")
    assert (config.resources("generator").max_replicas, config.resources("generator").cpus) == (3, 1)


def test_bundle_show_lists_licences(capsys):
    assert main(["bundle", "show"]) == 0
    assert "empathetic-dialogues (licence: CC BY-NC 4.0)" in capsys.readouterr().out

import contextlib
import json
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from cluster.main import main
from confide import Listener
from tests import tiny

DOCS = Path(__file__).parents[1] / "docs"
REAL_CORPORA = os.environ.get("CONFIDE_DATA")
# For vLLM's CPU build; its GPU build ignores them.
os.environ.setdefault("VLLM_CPU_KVCACHE_SPACE", "1")
os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")


def pytest_runtest_setup(item):
    if item.get_closest_marker("vllm") and not find_spec("vllm"):
        pytest.skip("vLLM is not installed")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONFIDE_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("CONFIDE_DATA", str(tiny.write_corpora(tmp_path_factory.mktemp("corpora"))))
        patch.delenv("CONFIDE_API_KEY", raising=False)
        yield


@pytest.fixture
def real_corpora(monkeypatch):
    if not REAL_CORPORA:
        pytest.skip("needs the real corpora: set CONFIDE_DATA")
    monkeypatch.setenv("CONFIDE_DATA", REAL_CORPORA)
    return Path(REAL_CORPORA)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return tiny.write_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    return tiny.write_language_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory, tiny_encoder, tiny_llama):
    """An encoder and a generator trained by the real commands. The other parts are the starter bundle's."""
    first, second = (tmp_path_factory.mktemp("bundle") for _ in range(2))
    quick = ["--set", "schedule.validations=1", "--set", "schedule.learning_rate=0.003", "--set", "batch_size=8"]
    encoder = ["--base", tiny_encoder, "--out", first, "--set", "schedule.steps=30", "--set", "head_examples=200"]
    generator = ["--base", tiny_llama, "--bundle", first, "--out", second, "--set", "schedule.steps=30"]
    assert main(["train", "encoder", *map(str, encoder), *quick]) == 0
    assert main(["train", "generator", *map(str, generator), *quick, "--set", "unlikelihood.every=5"]) == 0
    return second


@pytest.fixture(scope="session")
def listener():
    """The starter bundle. Its two base models come from the hub the first time."""
    return Listener.load()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Trains a research model's tiny preset by the real command, once for each set of arguments."""

    @cache
    def train(name, *settings):
        out = tmp_path_factory.mktemp("run") / name.rpartition(":")[2]
        with contextlib.chdir(DOCS):  # where the example model is
            assert main(["train", name, "--preset", "tiny", "--out", str(out), *(f"--set={s}" for s in settings)]) == 0
        return out

    return train


@pytest.fixture
def confide(capsys):
    """Runs a command. Returns what it printed as JSON, or with `fails`, its error."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main([*map(str, arguments), *([] if fails else ["--json"])])
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        return printed.err if fails else json.loads(printed.out.splitlines()[-1])

    return run

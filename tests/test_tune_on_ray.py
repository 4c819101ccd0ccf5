"""`confide tune` on real Ray, as a command of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu_nodes import gpu_nodes
from confide.bundle import Bundle
from tests.conftest import DOCS
from tests.tiny import write

pytestmark = pytest.mark.cluster

# Its score is known beforehand, and falls with every step. It notes each step, and fails for two values.
SCRIPTED = """
class Scripted(MyModel):
    def losses(self, batch, progress):
        import pathlib, time
        with pathlib.Path(__file__).with_name("steps").open("a") as file:
            print(self.settings.schedule.learning_rate, progress, file=file)
        time.sleep(0.03)
        self.progress = progress
        if self.settings.hidden == 3:
            raise MemoryError
        losses = super().losses(batch, progress)
        return {"words": losses["words"] * (float("nan") if self.settings.hidden == 5 else 1)}

    def validate(self, exchanges):
        return {"perplexity": 1000 * self.settings.schedule.learning_rate + 100 * (1 - self.progress)}
"""


def start(folder, *options, env=None):
    command = [Path(sys.executable).with_name("confide"), "tune", *map(str, options), "--preset=tiny", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=os.environ | (env or {}), text=True, **pipes)


def finish(process):
    printed, said = process.communicate(timeout=400)
    assert process.returncode == 0 and printed.startswith("{"), printed + said
    return json.loads(printed)


def wait_for(process, *texts):
    """The line that has the last of the texts, after lines that have the others."""
    said, texts = [], list(texts)
    for line in process.stderr:
        said.append(line)
        if texts[0] in line and texts.pop(0) and not texts:
            return line
    pytest.fail("".join(said))


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "mine.py", (DOCS / "my_model.py").read_text() + SCRIPTED)
    return tmp_path


def test_an_interrupted_search_loses_repeats_and_wrongly_stops_no_trial(project):
    write(project / "space.yaml", "schedule.weight_decay: null\nschedule.learning_rate: {low: 1e-4, high: 2e-2}")
    options = ["mine:Scripted", "--space=space.yaml", "--trials=7", "--workers=1", "--set=schedule.steps=32"]
    whole = finish(start(project, *options, "--out=whole"))
    steps = (project / "steps").read_text().splitlines()
    (project / "steps").unlink()
    late = next(row["trial"] for row in whole["trials"][1:] if row["status"] == "finished")
    assert "stopped" in [row["status"] for row in whole["trials"]] and late < 7

    interrupted = start(project, *options, "--out=resumed")
    wait_for(interrupted, f"Trial {late}: step 20")
    interrupted.send_signal(signal.SIGINT)
    interrupted.communicate(timeout=100)
    assert interrupted.returncode == 130 and not (project / "resumed").exists()
    resumed = finish(start(project, *options, "--out=resumed"))
    assert [row | {"nodes": 0} for row in resumed["trials"]] == [row | {"nodes": 0} for row in whole["trials"]]
    taken = (project / "steps").read_text().splitlines()
    assert set(taken) == set(steps) and len(taken) <= len(steps) + 4  # those since the last checkpoint
    assert not list(Path(os.environ["CONFIDE_HOME"], "searches").iterdir())


def test_the_time_budget_starts_no_more_trials_and_still_gives_a_bundle(project):
    result = finish(start(project, "mine:Scripted", "--time-budget=0.001", "--workers=1"))
    assert [row["status"] for row in result["trials"]] == ["finished"]
    assert Bundle.open(result["bundle"]).part("model").steps == 30


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with gpu_nodes(tmp_path_factory.mktemp("nodes"), head_cpus=0, count=3) as running:
        running.tune = lambda folder, *options: start(folder, *options, *running.joining, env=running.env)
        yield running


@pytest.mark.parametrize("name", ["kgcvae", "emp-rft"])
def test_trials_land_on_different_gpu_nodes_and_the_best_is_scored_as_it_is(nodes, tmp_path, confide, name):
    result = finish(nodes.tune(tmp_path, name, "--trials=3", "--set=schedule.steps=4", "--out=best"))
    assert sorted(node for row in result["trials"] for node in row["nodes"]) == sorted(nodes.ids)
    assert Bundle.open(tmp_path / "best").part("model").metrics == result["best"]["figures"]
    assert confide("eval", "--model", tmp_path / "best", "--turns", 2, "--metrics", "bits_per_byte")["turns"] == 2
    assert len(list(tmp_path.glob("best/search/tensorboard/trial-?"))) == 3


def test_a_trial_that_diverges_or_runs_out_of_memory_fails_alone(nodes, project):
    write(project / "space.yaml", "hidden: [4, 3, 5]")
    result = finish(nodes.tune(project, "mine:Scripted", "--space=space.yaml", "--trials=6", "--set=schedule.steps=4"))
    outcomes = {(row["settings"]["hidden"], (row["failure"] or "")[:17]) for row in result["trials"]}
    assert outcomes == {(4, ""), (3, "MemoryError"), (5, "training diverged")}


def test_more_gpus_than_a_node_has_is_an_error_at_once(nodes, tmp_path):
    process = nodes.tune(tmp_path, "moel", "--gpus-per-trial=2")
    assert "no node of this cluster can have that" in process.communicate(timeout=100)[1]


def test_a_search_completes_though_a_node_is_killed(nodes, tmp_path):
    """Last on this cluster."""
    process = nodes.tune(tmp_path, "moel", "--trials=3", "--set=schedule.steps=400")
    line = wait_for(process, "Trial 1: step 100,")
    nodes.kill(killed := next(node for node in nodes.ids if node[:8] in line))
    # A step is printed just before Tune has its checkpoint, so that one may be done again. A fresh start would say 25.
    assert int(wait_for(process, "Trial 1 broke off", "Trial 1: step").split()[3].strip(",")) >= 100
    result = finish(process)
    assert {node for row in result["trials"] for node in row["nodes"]} == set(nodes.ids)
    assert result["trials"][0]["nodes"][1:] == [killed]
    assert [row["failure"] for row in result["trials"]] == [None] * 3
    assert [steps for steps, _ in result["trials"][0]["history"]] == list(range(25, 401, 25))


@pytest.mark.parametrize("name", ["encoder", "generator"])
def test_the_graphs_parts_are_tuned(tmp_path, tiny_bundle, tiny_encoder, tiny_llama, name):
    base = tiny_encoder if name == "encoder" else tiny_llama
    result = finish(start(tmp_path, name, "--trials=2", "--base", base, "--bundle", tiny_bundle, "--out=best"))
    part = Bundle.open(tmp_path / "best").part(name)
    assert part.settings["schedule"]["learning_rate"] == result["best"]["settings"]["schedule.learning_rate"]
    assert part.fingerprint != Bundle.open(tiny_bundle).part(name).fingerprint

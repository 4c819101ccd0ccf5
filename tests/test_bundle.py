import json
import shutil

import pytest

from cluster.main import main
from confide import Listener
from confide.bundle import STARTER, Bundle, write_bundle
from confide.bundle.manifest import Part
from confide.bundle.seeds import seed_folder, seeded_runs
from confide.conversation import ConfideError
from confide.models.recipes import Recipe
from confide.training.runs import recorded_settings


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STARTER, tmp_path / "copy")


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_the_starter_bundle_is_small_and_names_only_hub_models():
    assert sum(path.stat().st_size for path in STARTER.rglob("*")) < 40e6
    assert all(Bundle.open().base(name).revision for name in ("encoder", "generator", "guard"))


def test_a_bundle_opens_from_a_uri(copy):
    (copy / "encoder/.DS_Store").write_text("left by a file manager")
    assert Bundle.open(copy.as_uri()).manifest == Bundle.open().manifest


def test_a_damaged_part_is_refused_by_name(copy):
    (copy / "generator/adapter.safetensors").write_bytes(b"cut short")
    with pytest.raises(ConfideError, match="part 'generator'"):
        Bundle.open(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=2), "bundle format 2"),
        (lambda manifest: manifest["parts"]["heads"].update(encoder="0123"), "'heads' .* another encoder"),
        (lambda manifest: manifest["parts"]["generator"].update(prompt_version=2), "prompt format 2"),
        (lambda manifest: manifest["parts"]["guard"].update(steps="many"), "damaged at 'parts.guard.steps'"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(copy, change, message):
    edit_manifest(copy, change)
    with pytest.raises(ConfideError, match=message):
        Listener.load(copy)


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_bundle(tmp_path / "new") as bundle, bundle.add("replies", Part()):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_training_refuses_to_overwrite(copy, capsys):
    assert main(["train", "encoder", "--out", str(copy)]) == 1
    assert "already exists" in capsys.readouterr().err
    assert Bundle.open(copy).manifest == Bundle.open().manifest


def test_seeds_are_in_the_order_of_their_numbers(tmp_path):
    folders = [seed_folder(tmp_path, seed) for seed in (1, 2, 10)]
    for folder in folders:
        folder.mkdir()
    assert seeded_runs(str(tmp_path)) == list(map(str, folders))


def test_a_finished_seed_is_kept_only_for_the_same_base(confide, tmp_path):
    settings = recorded_settings(Recipe.of("guard").settings("tiny", overrides=["schedule.seed=1"]))
    finished = shutil.copytree(STARTER, seed_folder(tmp_path, 1))
    edit_manifest(finished, lambda manifest: manifest["parts"]["guard"].update(settings=settings))
    command = ["train", "guard", "--preset", "tiny", "--seeds", 1, "--out", tmp_path]
    assert confide(*command)["bundle"] == str(finished)
    assert str(finished) in confide(*command, "--base", tmp_path / "other", fails=True)

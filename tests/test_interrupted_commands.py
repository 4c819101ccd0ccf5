"""`confide train`, `index` and `eval`, killed or out of disk, and then run again."""

import json
import re
import shutil

import pytest

from confide.training import loop
from tests.mishaps import command, contents, killed_before, killed_within, leftovers, run, small_disk
from tests.mock_server import chat_server
from tests.stored import BUNDLE_1, write_bases
from tests.tiny import write_rows

pytestmark = pytest.mark.slow
STEPS = [1, 2, 3]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFIDE_HOME", str(tmp_path / "home"))
    return tmp_path


@pytest.fixture
def disk(tmp_path, monkeypatch):
    with small_disk(tmp_path / "disk") as mounted:
        monkeypatch.setenv("CONFIDE_HOME", str(mounted.folder / "home"))
        yield mounted


def assert_stopped_by_full_disk(ended, disk):
    (line,) = ended.complaints
    assert ended.status == 1 and "No space left on device" in line and str(disk.folder) in line
    assert ".confide-scratch" not in line and not leftovers(disk.folder)


def save_every_step():
    loop.CHECKPOINT_SECONDS = 0


def train(out, *mishaps):
    settings = ["--set=schedule.steps=3", "--set=schedule.validations=3", "--set=validation_examples=4"]
    return run(command("train", "trs", "--preset=tiny", *settings, "--out", out), save_every_step, *mishaps)


def steps_taken(ended):
    assert ended.status == 0, ended.errors
    return list(map(int, re.findall(r"step (\d+): ", ended.errors)))


def weights(bundle):
    return (bundle / "model/weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    assert steps_taken(train(out)) == STEPS
    return out


@pytest.mark.parametrize(
    ("mishap", "saved"),
    [
        pytest.param(killed_within(20_000), 0, id="within the first checkpoint"),
        pytest.param(killed_within(20_000, 1, "os.rename", "curve.jsonl"), 1, id="within the second"),
        pytest.param(killed_before(3, "os.rename", "checkpoint.pt"), 2, id="before the third is named"),
        pytest.param(killed_within(20_000, 1, "open", "card.json"), 3, id="within the bundle's weights"),
        pytest.param(killed_before(1, "os.rename", "/out"), 3, id="before the bundle is named"),
    ],
)
def test_killed_training_goes_on_from_its_checkpoint_to_the_same_weights(folder, undisturbed, mishap, saved):
    assert train(folder / "out", mishap).killed and not (folder / "out").exists()
    assert steps_taken(train(folder / "out")) == STEPS[saved:]
    assert weights(folder / "out") == weights(undisturbed) and not leftovers(folder)


def test_training_on_a_full_disk_keeps_its_checkpoint(disk, undisturbed):
    out = disk.folder / "out"
    for moment in ((2, "os.rename", "checkpoint.pt"), (1, "open", "card.json")):  # full at a checkpoint, at the bundle
        assert train(out, killed_before(*moment)).killed
        for each in leftovers(disk.folder):
            shutil.rmtree(each)
        before = contents(disk.folder / "home")
        disk.fill(but=5)
        assert_stopped_by_full_disk(train(out), disk)
        assert contents(disk.folder / "home") == before and not out.exists()
        disk.make_room()
    assert steps_taken(train(out)) == [] and weights(out) == weights(undisturbed)


def test_a_damaged_checkpoint_is_refused_by_name(folder):
    assert train(folder / "out", killed_before(1, "os.rename", "curve.jsonl")).killed
    (checkpoint,) = folder.glob("home/runs/*/checkpoint.pt")
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    (line,) = train(folder / "out").complaints
    assert f"{checkpoint} is damaged" in line


@pytest.fixture(scope="module")
def indexed(tmp_path_factory, tiny_encoder, tiny_llama):
    """A folder with the base models, a sheet, and what an undisturbed run made of it."""
    folder = write_bases(tmp_path_factory.mktemp("indexed"), tiny_encoder, tiny_llama)
    write_rows(folder / "sheet.jsonl", [{"reply": f"Reply {number}."} for number in range(150)])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("CONFIDE_HOME", str(folder / "home"))
        assert index(folder / "out").status == 0
    return folder


def index(out, *mishaps):
    return run(command("index", "replies", "sheet.jsonl", "--bundle", BUNDLE_1, "--out", out), *mishaps)


def with_exported_encoder(folder, indexed, monkeypatch):
    monkeypatch.chdir(indexed)
    shutil.copytree(indexed / "home", folder / "home", ignore=shutil.ignore_patterns("*vectors*"))


def assert_indexes_as_if_undisturbed(folder, indexed):
    assert index(folder / "out").status == 0 and not leftovers(folder)
    assert contents(folder / "out") == contents(indexed / "out")
    assert contents(folder / "home") == contents(indexed / "home")


@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(killed_within(1000), id="within the replies"),
        pytest.param(killed_before(1, "open", "manifest.json"), id="before the manifest"),
        pytest.param(killed_within(1000, 1, "open", "vectors.npy"), id="within the vectors"),
        pytest.param(killed_before(1, "os.rename", "/out"), id="before the bundle is named"),
    ],
)
def test_killed_indexing_can_be_run_again(folder, indexed, monkeypatch, mishap):
    with_exported_encoder(folder, indexed, monkeypatch)
    assert index(folder / "out", mishap).killed and not (folder / "out").exists()
    assert_indexes_as_if_undisturbed(folder, indexed)


def test_indexing_fails_cleanly_however_little_room_is_lacking(disk, indexed, monkeypatch):
    with_exported_encoder(disk.folder, indexed, monkeypatch)
    for free in range(100):
        disk.fill(but=free)
        ended = index(disk.folder / "out")
        disk.make_room()
        if not ended.status:
            break
        assert_stopped_by_full_disk(ended, disk)
        assert not (disk.folder / "out").exists()
    shutil.rmtree(disk.folder / "out")
    assert free > 10
    assert_indexes_as_if_undisturbed(disk.folder, indexed)


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    """Scores 70 turns, which are two pieces. `asked` counts the last run's requests."""
    turns = [{"message": f"Day {number} was hard.", "reference": "That is hard."} for number in range(70)]
    data = write_rows(tmp_path_factory.mktemp("turns") / "turns.jsonl", turns)

    def evaluate(out, *mishaps):
        evaluate.asked.clear()
        return run(command("eval", "--url", url, "--data", data, "--metrics=dist1", "--out", out), *mishaps)

    evaluate.asked = []
    with chat_server(lambda body, _: evaluate.asked.append(1) or body["messages"][-1]["content"]) as url:
        assert evaluate(data.with_name("out")).status == 0
        evaluate.expected = scores(data.with_name("out"))
        yield evaluate


def scores(out):
    return json.loads((out / "result.json").read_bytes())["systems"], (out / "rows.jsonl").read_text()


@pytest.mark.parametrize(
    ("mishap", "left"),
    [
        pytest.param(killed_within(1000), 70, id="within the first piece"),
        pytest.param(killed_before(2, "os.rename"), 6, id="before the second is named"),
        pytest.param(killed_within(1000, 1, "open", "rows.jsonl"), 0, id="within the rows"),
        pytest.param(killed_before(1, "os.rename", "/out"), 0, id="before the result is named"),
    ],
)
def test_a_killed_evaluation_asks_only_for_what_it_had_not_saved(folder, evaluate, mishap, left):
    assert evaluate(folder / "out", mishap).killed and not (folder / "out").exists()
    assert evaluate(folder / "out").status == 0 and len(evaluate.asked) == left
    assert scores(folder / "out") == evaluate.expected
    assert not leftovers(folder) and not contents(folder / "home")


def test_an_evaluation_killed_while_it_clears_up_spoils_no_later_one(folder, evaluate):
    assert evaluate(folder / "out", killed_before(2, "os.remove", ".json")).killed
    assert evaluate(folder / "again").status == 0
    assert scores(folder / "out") == scores(folder / "again") == evaluate.expected


def test_an_evaluation_on_a_full_disk_keeps_its_pieces(disk, evaluate):
    for free, asked in ((0, 64), (6, 70), (0, 0)):  # it stops at its first piece, and then twice at its result
        disk.fill(but=free)
        assert_stopped_by_full_disk(evaluate(disk.folder / "out"), disk)
        assert len(evaluate.asked) == asked and not (disk.folder / "out").exists()
        disk.make_room()
    assert evaluate(disk.folder / "out").status == 0 and not evaluate.asked
    assert scores(disk.folder / "out") == evaluate.expected

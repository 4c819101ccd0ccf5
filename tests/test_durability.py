"""Kills and full disks, for the way in which everything is written and for ratings."""

import itertools
import os
import signal
import threading
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from confide.bundle import Bundle, write_bundle
from confide.bundle.manifest import Part
from confide.conversation import ConfideError
from confide.ratings.records import Candidate, Item
from confide.ratings.store import RatingStore
from confide.scratch import scratch_folder
from confide.storage import DiskFull, cached, new_file, new_folder
from tests.mishaps import PAGE, contents, killed_before, killed_within, leftovers, run, small_disk
from tests.stored import BUNDLE_1

QUESTIONS = ("empathy", "relevance", "fluency")


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


def write_replies(out):
    with write_bundle(out, Bundle.open(BUNDLE_1).only(["knowledge"])) as bundle, bundle.add("replies", Part()) as part:
        (part / "replies.jsonl").write_text("new")


def test_a_bundle_is_whole_or_absent_whenever_its_writer_is_killed(tmp_path):
    write_replies(tmp_path / "whole")
    seen = set()
    for count in itertools.count(1):
        out = tmp_path / str(count) / "bundle"
        if not (ended := run(partial(write_replies, out), killed_before(count))).killed:
            break
        seen.add((out.exists(), bool(leftovers(out.parent))))
        assert not out.exists() or contents(out) == contents(tmp_path / "whole")
        write_replies(out.with_name("next"))
        assert not leftovers(out.parent)
    assert ended.status == 0 and {(False, True), (True, True)} <= seen


def test_a_scratch_folder_in_use_is_left_alone(tmp_path):
    with scratch_folder(tmp_path) as folder:
        (folder / "work").touch()
        assert run(partial(write_replies, tmp_path / "bundle")).status == 0
        assert (folder / "work").exists() and folder.stat().st_mode & 0o077 == 0


def build_cache(folder):
    (folder / "large").write_bytes(bytes(10_000))


def test_a_cache_that_was_cut_short_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFIDE_HOME", str(tmp_path))
    for _ in range(3):
        assert run(partial(cached, "form", build_cache), killed_within(5000)).killed
    assert len(leftovers(tmp_path)) == 1
    assert (cached("form", build_cache) / "large").stat().st_size == 10_000 and not leftovers(tmp_path)


def save_array(path, array):
    with path.open("wb") as file:
        np.save(file, array)


WRITERS = {
    "text": lambda path, size: path.write_text("x" * size),
    "numpy": lambda path, size: save_array(path, np.zeros(size, np.int8)),
    "torch": lambda path, size: torch.save(torch.zeros(size // 4), path),
    "safetensors": lambda path, size: save_file({"weight": np.zeros(size, np.int8)}, path),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(("size", "free"), [(100, 0), (PAGE + 100, 1), (100 * PAGE, 10)])
def test_each_librarys_full_disk_is_one_error_and_the_old_file_stays(disk, writer, size, free):
    (kept := disk.folder / "kept").write_text("old")
    disk.fill(but=free)
    with pytest.raises(DiskFull, match="kept: No space left on device"), new_file(kept) as path:
        WRITERS[writer](path, size)
    assert kept.read_text() == "old" and not leftovers(disk.folder)


def test_another_failure_is_not_taken_for_a_full_disk(tmp_path):
    with pytest.raises(ZeroDivisionError), new_folder(tmp_path / "new"):
        raise ZeroDivisionError


def rating_store(path):
    store = RatingStore(path, create=True)
    store.add(Item("one", "scales", (Candidate("a", [{"role": "assistant", "content": "Hello"}]),), None))
    return store


def test_a_name_of_any_text_is_stored_or_refused(tmp_path):
    store, names = rating_store(tmp_path / "ratings.db"), {"😀", "我", "a\0b"}
    for name in names:
        store.rate("one", name, dict.fromkeys(QUESTIONS, 5))
    with pytest.raises(ConfideError, match="half of a character"):
        store.rate("one", "\ud83d", dict.fromkeys(QUESTIONS, 5))
    assert store.items_by_rater().keys() == names


def rate_for_ever(path, receipts, seconds=60):
    """A receipt is an empty file, which no limit on sizes stops. A long name makes a rating span several pages."""
    store = RatingStore(path)
    threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGKILL]).start()
    for number in itertools.count(len(list(receipts.iterdir()))):
        store.rate("one", f"{number} {'x' * 1500}", dict.fromkeys(QUESTIONS, 5))
        (receipts / str(number)).touch()


def test_a_killed_rater_loses_no_saved_rating_and_leaves_no_half(tmp_path):
    store, receipts, interrupted = rating_store(tmp_path / "ratings.db"), tmp_path / "receipts", 0
    receipts.mkdir()
    for turn in range(8):
        if turn % 2:
            ended = run(partial(rate_for_ever, store.path, receipts, turn / 50))
        else:  # first within the journal, and later within the file itself
            size = store.path.stat().st_size + PAGE + 100 if turn else PAGE
            ended = run(partial(rate_for_ever, store.path, receipts), killed_within(size))
        interrupted += store.path.with_name("ratings.db-journal").exists()
        answers, saved = RatingStore(store.path).item("one").answers, len(list(receipts.iterdir()))
        assert ended.killed and {len(answers.get(each, ())) for each in QUESTIONS} in ({saved}, {saved + 1})
    assert interrupted >= 4


def test_a_ratings_file_can_be_made_again_after_a_kill_while_it_was_made(tmp_path):
    for size in (100, 3 * PAGE):
        assert run(partial(rating_store, tmp_path / f"{size}.db"), killed_within(size)).killed
        assert rating_store(tmp_path / f"{size}.db").item("one").task == "scales"


@pytest.mark.parametrize("free", [0, 2, 6])
def test_a_rating_on_a_full_disk_is_refused_and_the_others_stay(disk, free):
    store = rating_store(disk.folder / "ratings.db")
    store.rate("one", "ann", dict.fromkeys(QUESTIONS, 5))
    disk.fill(but=free)
    with pytest.raises(ConfideError, match=r"ratings\.db: No space left on device"):
        store.rate("one", "bob" * 3000, dict.fromkeys(QUESTIONS, 1))
    assert RatingStore(store.path).item("one").answers["fluency"] == [5]
    disk.make_room()
    store.rate("one", "bob", dict.fromkeys(QUESTIONS, 1))
    assert store.item("one").answers["fluency"] == [5, 1]

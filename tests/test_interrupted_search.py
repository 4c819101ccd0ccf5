"""`confide tune` on real Ray, killed or out of disk, and then run again."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from confide.bundle import Bundle
from tests.conftest import DOCS
from tests.mishaps import leftovers, small_disk
from tests.test_tune_on_ray import finish, start, wait_for
from tests.tiny import write

pytestmark = pytest.mark.cluster
OPTIONS = ["mine:Held", "--trials=2", "--workers=1", "--set=schedule.steps=32", "--set=hidden=8", "--out=out"]
# It notes each step, and waits at one for as long as a file is named after it.
HELD = """
class Held(MyModel):
    def losses(self, batch, progress):
        import pathlib, time
        step, here = round(32 * progress), pathlib.Path(__file__)
        while here.with_name(f"hold-{step}").exists():
            time.sleep(0.05)
        with here.with_name("steps").open("a") as file:
            print(step, file=file)
        return super().losses(batch, progress)
"""


def wait_until_saved(process, step, home):
    """Older checkpoints go once the search's state names the newest."""
    wait_for(process, f"Trial 1: step {step},")
    while len(list(home.glob("searches/*/trial-1-*/checkpoint_*"))) > 1:
        assert process.poll() is None
        time.sleep(0.1)


def kill(process):
    """Ray's other processes must follow by themselves. Its two agents take a minute, and are not waited for."""
    started = psutil.Process(process.pid).children(recursive=True)
    agents = [each for each in started if "Agent" in each.name()]
    process.kill()
    process.wait()
    _, alive = psutil.wait_procs(set(started) - set(agents), timeout=60)
    for each in agents:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def test_a_search_goes_on_after_a_kill_and_after_a_full_disk(tmp_path, request):
    write(tmp_path / "mine.py", (DOCS / "my_model.py").read_text() + HELD)
    for step in (12, 22):
        (tmp_path / f"hold-{step}").touch()
    temporary = Path(tempfile.mkdtemp())  # a socket's path must be short
    request.addfinalizer(lambda: shutil.rmtree(temporary, ignore_errors=True))
    with small_disk(tmp_path / "disk") as disk:
        env = {"CONFIDE_HOME": str(disk.folder), "TMPDIR": str(temporary), "RAY_TMPDIR": str(temporary)}

        killed = start(tmp_path, *OPTIONS, env=env)
        wait_until_saved(killed, 12, disk.folder)
        kill(killed)
        for file in [*disk.folder.glob("searches/*/*.json"), *disk.folder.glob("searches/*/search*.pkl")]:
            os.truncate(file, 100)  # as if the kill had come while Tune overwrote them

        (tmp_path / "hold-12").unlink()
        starved = start(tmp_path, *OPTIONS, env=env)
        wait_until_saved(starved, 22, disk.folder)
        disk.fill()
        (tmp_path / "hold-22").unlink()
        said = starved.communicate(timeout=100)[1]
        assert starved.returncode == 1 and "Traceback" not in said, said
        assert "No space left on device" in said.splitlines()[-1] and not (tmp_path / "out").exists()
        disk.make_room()

        first, second = finish(start(tmp_path, *OPTIONS, env=env))["trials"]
        assert [steps for steps, _ in first["history"]] == list(range(2, 33, 2)) and not second["failure"]
        assert Bundle.open(tmp_path / "out").part("model").steps == 32
        taken = list(map(int, (tmp_path / "steps").read_text().split()))
        taken = taken[: taken.index(31) + 1]
        assert set(taken) == set(range(32)) and len(taken) <= 32 + 2  # the two whose checkpoint found no room
        assert not list(disk.folder.glob("searches/*")) and not leftovers(disk.folder) and not leftovers(temporary)

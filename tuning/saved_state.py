"""One whole copy of Tune's state. Tune overwrites its own files in place, which a kill or a full disk would spoil."""

import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from confide.conversation import ConfideError
from confide.scratch import scratch_folder
from confide.shipping import copy
from confide.storage import new_file
from tuning.folder import STATE, SearchFolder


def save_state(source: Path, search: SearchFolder) -> None:
    """`source` is the local folder that Tune has just saved to, and will copy to the storage in its own time."""
    stored = search / STATE
    if stored.files.type_name == "local":
        with new_file(Path(stored.path)) as path:
            _pack(source, path)
    else:  # a bucket's object appears whole
        with scratch_folder() as folder:
            _pack(source, folder / STATE)
            copy(folder / STATE, stored.location)


def remove_older_checkpoints(saved: Iterable[str], search: SearchFolder) -> None:
    """Tune's own limit on checkpoints deletes one while the saved state may still need it."""
    needed = {path.parent.name: path.name for path in map(PurePosixPath, saved)}
    for trial, checkpoint in {path.parts[:2] for path in search.contents() if len(path.parts) > 2}:
        if checkpoint.startswith("checkpoint_") and checkpoint < needed.get(trial, ""):
            (search / trial / checkpoint).remove()


def restore_state(search: SearchFolder) -> bool:
    """Puts the copy in place of Tune's own files. False if there is none."""
    if not (stored := search / STATE).exists():
        return False
    with scratch_folder() as folder:
        copy(stored.location, folder / STATE)
        try:
            with zipfile.ZipFile(folder / STATE) as archive:
                archive.extractall(folder / "files")
        except zipfile.BadZipFile:
            raise ConfideError(f"the saved search is damaged; delete {search.location} to start it again") from None
        copy(folder / "files", search.location)
    return True


def _pack(source: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for file in [*source.glob("*.json"), *source.glob("*.pkl")]:
            archive.write(file, file.name)

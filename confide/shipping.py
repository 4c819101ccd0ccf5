"""Files that a command on another machine has put in shared storage for this one."""

import json
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from confide.conversation import ConfideError
from confide.storage import cached, digest

VARIABLE = "CONFIDE_SHIPPED"  # JSON: each path on that machine, and where its copy is


def reachable(path: str | Path) -> Path:
    """The path itself, or this machine's copy of what was shipped under that name."""
    if not (location := json.loads(os.environ.get(VARIABLE, "{}")).get(str(path))):
        return Path(path)
    name = Path(path).name
    return cached(f"shipped-{digest(location)}", lambda folder: copy(location, folder / name)) / name


class Stored:
    """A path or a bucket's URI, reached as Ray reaches it."""

    def __init__(self, location: str | Path) -> None:
        from pyarrow import fs

        self.location = str(location).rstrip("/") if "://" in str(location) else str(Path(location).absolute())
        try:
            self.files, self.path = fs.FileSystem.from_uri(self.location)
        except ValueError as error:
            raise ConfideError(f"cannot use the storage {location}: {error}") from None

    def __truediv__(self, name: object) -> "Stored":
        return Stored(f"{self.location}/{name}")

    def contents(self) -> Iterator[PurePosixPath]:
        """Every file at or under it, relative to it."""
        from pyarrow import fs

        if self.files.get_file_info(self.path).is_file:
            yield PurePosixPath()
            return
        found = self.files.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        yield from (PurePosixPath(each.path).relative_to(self.path) for each in found if each.is_file)

    def exists(self) -> bool:
        return any(True for _ in self.contents())

    def touch(self) -> None:
        self.files.open_output_stream(self.path).close()

    def remove(self) -> None:
        if self.files.get_file_info(self.path).type.name == "Directory":
            self.files.delete_dir(self.path)


def copy(source: str | Path, destination: str | Path) -> None:
    """A file or a folder, to or from storage."""
    from pyarrow import fs

    start, end = Stored(source), Stored(destination)
    if not (names := list(start.contents())):
        raise ConfideError(f"there is nothing at {start.location}; every node must reach the same storage")
    for name in names:
        target = PurePosixPath(end.path, name)
        end.files.create_dir(str(target.parent))
        systems = {"source_filesystem": start.files, "destination_filesystem": end.files}
        fs.copy_files(str(PurePosixPath(start.path, name)), str(target), **systems)

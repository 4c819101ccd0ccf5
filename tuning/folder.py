"""Where a running search keeps its state."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from confide.shipping import Stored, copy

STATE = "state.zip"


class SearchFolder(Stored):
    def __init__(self, storage: str, name: str) -> None:
        self.storage, self.name = Stored(storage).location, name
        super().__init__(f"{self.storage}/{name}")

    def find(self, pattern: str) -> Iterator[PurePosixPath]:
        return (path for each in self.contents() if (path := PurePosixPath(self.path, each)).match(pattern))

    def remove(self) -> None:
        """The state goes first, so that a search that is half removed is never resumed."""
        if (state := self / STATE).exists():
            self.files.delete_file(state.path)
        super().remove()

    def fetch(self, source: str | PurePosixPath, destination: Path) -> None:
        """Copies the files at or under a path of the storage's own filesystem."""
        copy((self / PurePosixPath(source).relative_to(self.path)).location, destination)

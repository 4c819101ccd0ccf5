"""Where a running search keeps its state: a path or a bucket, reached as Ray reaches it."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pyarrow import fs

from confide.conversation import ConfideError


class SearchFolder:
    def __init__(self, storage: str, name: str) -> None:
        self.storage, self.name = storage.rstrip("/") if "://" in storage else str(Path(storage).absolute()), name
        self.location = f"{self.storage}/{name}"
        try:
            self._files, self._root = fs.FileSystem.from_uri(self.location)
        except ValueError as error:
            raise ConfideError(f"cannot use the storage {storage}: {error}") from None

    def find(self, pattern: str) -> Iterator[PurePosixPath]:
        found = self._files.get_file_info(fs.FileSelector(self._root, allow_not_found=True, recursive=True))
        return (path for each in found if (path := PurePosixPath(each.path)).match(pattern))

    def fetch(self, source: str | PurePosixPath, destination: Path) -> None:
        """Copies the files at or under a path of the storage's own filesystem."""
        if self._files.get_file_info(str(source)).is_file:
            files = {str(source): destination}
        else:
            under = (
                each.path
                for each in self._files.get_file_info(fs.FileSelector(str(source), recursive=True))
                if each.is_file
            )
            files = {path: destination / PurePosixPath(path).relative_to(source) for path in under}
        for path, copy in files.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            fs.copy_files(path, str(copy), source_filesystem=self._files)

    def remove(self) -> None:
        if self._files.get_file_info(self._root).type == fs.FileType.Directory:
            self._files.delete_dir(self._root)

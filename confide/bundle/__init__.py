"""A bundle: a folder with a manifest and one subfolder for each trained or indexed part."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from confide.bundle.manifest import FORMAT_VERSION, Manifest, Part
from confide.conversation import ConfideError
from confide.formats import read_record
from confide.hub import PretrainedModel
from confide.shipping import reachable
from confide.storage import cached, digest, new_folder

STARTER = Path(__file__).with_name("starter")
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    location: str | None = None  # its absolute path or its URI; the starter bundle has none

    def __reduce__(self) -> tuple[Any, ...]:
        """Another node opens it again, from wherever that node can reach it."""
        return Bundle.open, (self.location,)

    @classmethod
    def open(cls, location: str | Path | None = None) -> "Bundle":
        """Opens and checks the bundle at a path or URI, or else the starter bundle."""
        uri = str(location) if "://" in str(location) else None
        path = Path(location or STARTER).expanduser().absolute()
        folder = _fetched(uri) if uri else reachable(path)
        if not (folder / MANIFEST).is_file():
            raise ConfideError(f"{location or folder} is not a bundle: it has no {MANIFEST}")
        record = read_record(folder / MANIFEST, "bundle", FORMAT_VERSION)
        try:
            bundle = cls(folder, Manifest.model_validate(record), uri or (None if path == STARTER else str(path)))
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise ConfideError(f"{folder / MANIFEST} is damaged at {field!r}") from None
        for name, part in bundle.manifest.parts.items():
            if fingerprint(folder / name) != part.fingerprint:
                raise ConfideError(f"the files of part {name!r} of {folder} do not match its manifest")
            if part.encoder and part.encoder != bundle.part("encoder").fingerprint:
                raise ConfideError(f"part {name!r} of {folder} was made for another encoder")
        return bundle

    def part(self, name: str) -> Part:
        if name not in self.manifest.parts:
            raise ConfideError(f"the bundle {self.folder} has no {name!r} part")
        return self.manifest.parts[name]

    def base(self, name: str) -> PretrainedModel:
        if (base := self.part(name).base) is None:
            raise ConfideError(f"part {name!r} of {self.folder} names no base model")
        return base

    def file(self, name: str, filename: str) -> Path:
        self.part(name)
        return self.folder / name / filename

    def only(self, names: Iterable[str]) -> "Bundle":
        return Bundle(self.folder, Manifest(parts={name: self.part(name) for name in names}))

    def key(self, *names: str) -> str:
        """Names a cached form that is built from these parts."""
        return digest(*((self.part(name).fingerprint, self.part(name).base) for name in names))


class BundleWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts: dict[str, Part] = {}

    @contextmanager
    def add(self, name: str, part: Part) -> Iterator[Path]:
        """Yields the folder for the part's files."""
        (self.folder / name).mkdir()
        yield self.folder / name
        self.parts[name] = part.model_copy(update={"fingerprint": fingerprint(self.folder / name)})


@contextmanager
def write_bundle(out: Path, start: Bundle | None = None) -> Iterator[BundleWriter]:
    """Writes a new bundle. The parts of `start` that the block does not replace are copied into it."""
    require_unused(out)
    with new_folder(out) as folder:
        writer = BundleWriter(folder)
        yield writer
        for name, part in start.manifest.parts.items() if start else ():
            if start and name not in writer.parts:
                shutil.copytree(start.folder / name, folder / name)
                writer.parts[name] = part
        manifest = Manifest(parts=dict(sorted(writer.parts.items())))
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2, exclude_none=True) + "\n", encoding="utf-8")


def require_unused(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ConfideError(f"{out} already exists; nothing is overwritten, so choose a new name")


def fingerprint(folder: Path) -> str:
    """Hidden files, which file managers leave behind, do not count."""
    files = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    return digest(*((path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files))


def _fetched(location: str) -> Path:
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(location.rstrip("/"))
        manifest = filesystem.cat_file(f"{path}/{MANIFEST}")
        return cached(f"bundle-{digest(manifest)}", lambda copy: filesystem.get(f"{path}/", str(copy), recursive=True))
    except (OSError, ImportError, ValueError) as error:
        raise ConfideError(f"cannot read the bundle at {location}: {error}") from None

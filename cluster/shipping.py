"""Finds the local files that a job reads, and puts them in shared storage for nodes that lack them."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from confide.bundle import Bundle
from confide.bundle.model_card import MODEL_PART, ModelCard
from confide.corpora import CORPORA
from confide.shipping import VARIABLE, Stored, copy
from confide.storage import code_home, data_home, digest


def bundle_files(bundle: Bundle) -> list[Path]:
    """Its folder, its base models that are not on the hub, and the code of a model that is the user's own."""
    bases = [part.base.name for part in bundle.manifest.parts.values() if part.base]
    code = code_files(ModelCard.of(bundle).name) if MODEL_PART in bundle.manifest.parts else []
    local = bundle.location and "://" not in bundle.location
    return [*([bundle.folder] if local else []), *named_files(bases), *code]


def code_files(model: str) -> list[Path]:
    """The module or the package that `module:Class` starts with."""
    top = model.partition(":")[0].partition(".")[0]
    return [path for path in (code_home() / top, code_home() / f"{top}.py") if ":" in model and path.exists()]


def corpus_files(names: Iterable[str]) -> list[Path]:
    """The written corpora are part of the package."""
    folders = (CORPORA[name].folder if name in CORPORA else name for name in names)
    return [path for each in folders if isinstance(each, str) and (path := data_home() / each).exists()]


def named_files(values: Iterable[object]) -> list[Path]:
    return [Path(each) for each in values if isinstance(each, str) and Path(each).is_absolute() and Path(each).exists()]


def ship(storage: str | None, paths: Iterable[Path]) -> dict[str, str]:
    """The variables by which workers find the copies. With no storage, the nodes need the same paths."""
    variables = {"CONFIDE_CODE": str(code_home())}
    if not storage:
        return variables
    copies = {str(path): _uploaded(path, Stored(storage)) for path in paths}
    return variables | {VARIABLE: json.dumps(copies), "CONFIDE_DATA": str(data_home())}


def _uploaded(path: Path, storage: Stored) -> str:
    files = [each for each in (path, *sorted(path.rglob("*"))) if each.is_file() and "__pycache__" not in each.parts]
    folder = storage / "files" / digest(path, *((each, each.stat().st_size, each.stat().st_mtime_ns) for each in files))
    # A bucket cannot rename, so a marker says that the copy is whole.
    if not (marker := folder / "whole").exists():
        print(f"Copying {path} to {storage.location}...", file=sys.stderr)
        copy(path, (folder / "copy").location)
        marker.touch()
    return (folder / "copy").location

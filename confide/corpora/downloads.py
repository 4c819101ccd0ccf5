"""Fetches corpora from their authors."""

import tarfile
from pathlib import Path

import httpx
from tqdm import tqdm

from confide.conversation import ConfideError
from confide.corpora import CORPORA, epitome
from confide.corpora.files import find
from confide.storage import data_home, new_file, new_folder

_KGCVAE = "https://raw.githubusercontent.com/snakeztc/NeuralDialog-CVAE/6376dbeb8a9d052f671cf23ac2ccda175ab27687/data"
_SWDA = "https://raw.githubusercontent.com/cgpotts/swda/master/swda.zip"
_EPITOME = (
    "https://raw.githubusercontent.com/behavioral-data/Empathy-Mental-Health/"
    "0e11f98901527550885dbf253bd2af92dbcec43b/dataset"
)
FILES = {
    "empathetic-dialogues": ["https://dl.fbaipublicfiles.com/parlai/empatheticdialogues/empatheticdialogues.tar.gz"],
    "epitome": [f"{_EPITOME}/{name}-reddit.csv" for name in epitome.FILES.values()],
    "swda": [_SWDA],
    "switchboard": [_SWDA, f"{_KGCVAE}/json_data/valid.jsonl", f"{_KGCVAE}/json_data/test.jsonl"],
    "switchboard-multi": [f"{_KGCVAE}/test_multi_ref.json"],
}


def download(name: str, mirror: str | None = None) -> Path:
    """Files that are already there are kept. A file appears only when it is whole."""
    if name not in FILES:
        raise ConfideError(f"{name!r} cannot be downloaded by this command; choose from {', '.join(FILES)}")
    folder = data_home() / (CORPORA[name].folder if name in CORPORA else name)
    for url in FILES[name]:
        file = url.rpartition("/")[2]
        if not (path := find(folder, file)):
            _fetch(f"{mirror.rstrip('/')}/{file}" if mirror else url, path := folder / file)
        if file.endswith(".tar.gz") and not (unpacked := folder / file.removesuffix(".tar.gz")).exists():
            _unpack(path, unpacked)
    return folder


def _fetch(url: str, destination: Path) -> None:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response, new_file(destination) as path:
            if not response.is_success:
                raise ConfideError(f"cannot download {url}: status {response.status_code}")
            size = int(response.headers.get("content-length", 0)) or None
            with path.open("wb") as file, tqdm(desc=destination.name, total=size, unit="B", unit_scale=True) as bar:
                for chunk in response.iter_bytes():
                    bar.update(file.write(chunk))
    except httpx.HTTPError as error:
        raise ConfideError(f"cannot download {url}: {error}") from None


def _unpack(path: Path, destination: Path) -> None:
    """Only the files' own names are used, so an archive can write nowhere else."""
    try:
        with tarfile.open(path) as archive, new_folder(destination) as folder:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    (folder / Path(member.name).name).write_bytes(file.read())
    except (tarfile.TarError, EOFError) as error:
        raise ConfideError(f"{path} is damaged ({error}); delete it and download it again") from None

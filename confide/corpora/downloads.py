"""Fetches corpora from their authors."""

import gzip
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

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
_PARLAI = "https://parl.ai/downloads"
_TOPICAL_CHAT = (
    "https://raw.githubusercontent.com/alexa/Topical-Chat/7c939229cbcf6f55f6977b341a5a2f2fe982d53f/conversations"
)
_DAILYDIALOG = "http://yanran.li/files/ijcnlp_dailydialog.zip"
_MULTI_REFERENCE = (
    "https://raw.githubusercontent.com/prakharguptaz/multirefeval/"
    "2a4b5440e21dba518dffd6d535dfb1450ab9c4a7/multiref-dataset/multireftest.json"
)
_GOEMOTIONS = (
    "https://raw.githubusercontent.com/google-research/google-research/"
    "7c35f3f048c1bbf1416bf12491e4a2e528f2f988/goemotions/data"
)
_NEWSGROUPS = "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz"
_READ_PACKED = (_SWDA, _NEWSGROUPS)
FILES = {
    "empathetic-dialogues": ["https://dl.fbaipublicfiles.com/parlai/empatheticdialogues/empatheticdialogues.tar.gz"],
    "wizard-of-wikipedia": [f"{_PARLAI}/wizard_of_wikipedia/wizard_of_wikipedia.tgz"],
    "topical-chat": [
        f"{_TOPICAL_CHAT}/{name}.json" for name in ("train", "valid_freq", "valid_rare", "test_freq", "test_rare")
    ],
    # ConvAI2 has no public test split, and the earlier release has.
    "personachat": [f"{_PARLAI}/convai2/convai2_fix_723.tgz", f"{_PARLAI}/personachat/personachat.tgz"],
    "blended-skill-talk": [f"{_PARLAI}/blended_skill_talk/blended_skill_talk.tar.gz"],
    "dailydialog": [_DAILYDIALOG],
    "dailydialog-multi": [_DAILYDIALOG, _MULTI_REFERENCE],
    "goemotions": [f"{_GOEMOTIONS}/{name}" for name in ("emotions.txt", "train.tsv", "dev.tsv", "test.tsv")],
    "newsgroups": [_NEWSGROUPS],
    "epitome": [f"{_EPITOME}/{name}-reddit.csv" for name in epitome.FILES.values()],
    "swda": [_SWDA],
    "switchboard": [_SWDA, f"{_KGCVAE}/json_data/valid.jsonl", f"{_KGCVAE}/json_data/test.jsonl"],
    "switchboard-multi": [f"{_KGCVAE}/test_multi_ref.json"],
}


def folder_of(name: str) -> Path:
    return data_home() / (CORPORA[name].folder if name in CORPORA else name)


def download(name: str, mirror: str | None = None) -> Path:
    """Files that are already there are kept. A file appears only when it is whole."""
    if name not in FILES:
        raise ConfideError(f"{name!r} cannot be downloaded by this command; choose from {', '.join(FILES)}")
    folder = folder_of(name)
    for url in FILES[name]:
        file = url.rpartition("/")[2]
        if not (path := find(folder, file)):
            path = folder / "conversations" / file if url.startswith(_TOPICAL_CHAT) else folder / file
            _fetch(f"{mirror.rstrip('/')}/{file}" if mirror else url, path)
        stem = re.sub(r"\.(tar\.gz|tgz|zip)$", "", file)
        if stem != file and url not in _READ_PACKED and not (folder / stem).exists():
            _unpack(path, folder / stem)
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
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ConfideError(f"cannot download {url}: {error}") from None


def _unpack(path: Path, destination: Path) -> None:
    """Only the files' own names are used, and no links, so an archive can write nowhere else."""
    try:
        with new_folder(destination) as folder:
            for name, member in _zipped(path) if path.suffix == ".zip" else _tarred(path):
                if (own_name := Path(name).name) and not own_name.startswith("."):
                    with (folder / own_name).open("wb") as file:
                        shutil.copyfileobj(member, file)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ConfideError(f"{path} is damaged ({error}); delete it and download it again") from None


def _tarred(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name, file


def _zipped(source: Path | IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """DailyDialog's archive holds another one for each split."""
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            if not member.is_dir() and not member.filename.startswith("__MACOSX/"):
                with archive.open(member) as file:
                    yield from _zipped(file) if member.filename.endswith(".zip") else [(member.filename, file)]

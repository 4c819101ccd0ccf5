"""20 Newsgroups (Lang, 1995), the "bydate" version. A post is a conversation of one message."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from confide.conversation import Conversation, Message, Split
from confide.corpora.files import hash_split, require

TOPICS = {
    "alt.atheism": "atheism",
    "comp.graphics": "graphics",
    "comp.os.ms-windows.misc": "windows",
    "comp.sys.ibm.pc.hardware": "computers",
    "comp.sys.mac.hardware": "mac",
    "comp.windows.x": "software",
    "misc.forsale": "shopping",
    "rec.autos": "cars",
    "rec.motorcycles": "motorcycles",
    "rec.sport.baseball": "baseball",
    "rec.sport.hockey": "hockey",
    "sci.crypt": "security",
    "sci.electronics": "electronics",
    "sci.med": "health",
    "sci.space": "space",
    "soc.religion.christian": "christianity",
    "talk.politics.guns": "guns",
    "talk.politics.mideast": "mideast",
    "talk.politics.misc": "politics",
    "talk.religion.misc": "religion",
}
_QUOTE_OR_ADDRESS = re.compile(r"^\s*[>|:#]|writes:|wrote:|^In article|\S@\S")


def read(folder: Path, split: Split) -> list[Conversation]:
    """The official training posts are split by hash, since the corpus has no validation split."""
    posts = []
    for name, content in sorted(_files(folder, f"20news-bydate-{'test' if split == 'test' else 'train'}")):
        if split == "test" or hash_split(name, with_test=False) == split:
            message = Message("user", _own_words(content.decode("latin-1")))
            posts.append(Conversation(name, (message,), topic=TOPICS[name.partition("/")[0]]))
    return posts


def _files(folder: Path, half: str) -> Iterator[tuple[str, bytes]]:
    if (folder / half).is_dir():
        yield from ((f"{path.parent.name}/{path.name}", path.read_bytes()) for path in folder.glob(f"{half}/*/[0-9]*"))
        return
    with tarfile.open(require(folder, "20news-bydate.tar")) as archive:
        for member in archive:
            if half in member.name and (file := archive.extractfile(member)):
                yield "/".join(member.name.split("/")[-2:]), file.read()


def _own_words(post: str) -> str:
    """Headers, quotes and signatures give the label away and hold people's addresses."""
    body = post.replace("\r\n", "\n").partition("\n\n")[2].split("\n--")[0]
    return " ".join(word for line in body.split("\n") if not _QUOTE_OR_ADDRESS.search(line) for word in line.split())

"""Write a bundle whose reply bank is a corpus's training replies."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cluster.commands.options import add_bundle
from confide.conversation import ConfideError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("part", choices=["replies"])
    parser.add_argument("--corpus", required=True, metavar="NAME", help="the corpus whose listener turns to take")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    add_bundle(parser, "that supplies the other parts")


def run(options: Namespace) -> None:
    from confide.bundle import Bundle, write_bundle
    from confide.bundle.manifest import Part
    from confide.corpora import licences, read_exchanges
    from confide.retrieval.replies import ReplyIndex

    exchanges = reversed(read_exchanges(options.corpus, "train"))
    ids = {each.reply.text: f"{each.conversation.id}/{len(each.context) + 1}" for each in exchanges if each.reply.text}
    if not ids:
        raise ConfideError(f"{options.corpus} has no training replies")
    part = Part(data=licences([options.corpus]))
    with write_bundle(options.out, Bundle.open(options.bundle)) as bundle, bundle.add("replies", part) as folder:
        lines = (json.dumps({"id": name, "text": text}) + "\n" for text, name in reversed(ids.items()))
        (folder / "replies.jsonl").write_text("".join(lines))
    ReplyIndex(Bundle.open(options.out))  # encodes the replies now, where the progress can be seen
    print(f"Wrote {options.out}, with {len(ids):,} replies.")

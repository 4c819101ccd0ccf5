"""Write a bundle with your own reply bank or your own documents."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster.commands.options import add_bundle

if TYPE_CHECKING:
    from confide.bundle import Bundle


def add_arguments(parser: ArgumentParser) -> None:
    parts = parser.add_subparsers(dest="part", required=True)
    replies = parts.add_parser("replies", help="replace the reply bank")
    source = replies.add_mutually_exclusive_group(required=True)
    source.add_argument("path", nargs="?", type=Path, metavar="FILE", help="with reply; optional id, example_message")
    source.add_argument("--corpus", metavar="NAME", help="the corpus whose listener turns to take")
    knowledge = parts.add_parser("knowledge", help="replace the passages that answers draw on")
    knowledge.add_argument("path", type=Path, help="a file or a folder: text, Markdown, HTML, CSV or JSON Lines")
    for each in (replies, knowledge):
        each.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
        add_bundle(each, "that supplies the other parts")
        each.add_argument("--json", action="store_true", help="print the summary as JSON")


def run(options: Namespace) -> None:
    from confide.bundle import Bundle, require_unused

    require_unused(options.out)
    start = Bundle.open(options.bundle)
    summary, told = (_replies if options.part == "replies" else _knowledge)(options, start)
    print(json.dumps({"out": str(options.out)} | summary) if options.json else f"Wrote {options.out}, with {told}.")


def _replies(options: Namespace, start: "Bundle") -> tuple[dict[str, Any], str]:
    from confide.corpora.reply_sheet import corpus_replies, sheet_replies
    from confide.retrieval.replies import ReplyIndex

    records = sheet_replies(options.path) if options.path else corpus_replies(options.corpus)
    _write(options, start, "replies.jsonl", records, ReplyIndex)
    examples = sum("example_message" in record for record in records)
    told = f"{len(records):,} replies" + (f", {examples:,} of them with an example_message" if options.path else "")
    return {"replies": len(records), "examples": examples}, told


def _knowledge(options: Namespace, start: "Bundle") -> tuple[dict[str, Any], str]:
    from confide.corpora.articles import read_articles
    from confide.retrieval.knowledge import KnowledgeSearch

    articles = read_articles(options.path)
    for name, reason in articles.skipped.items():
        print(f"Skipped {name}: {reason}.", file=sys.stderr)
    _write(options, start, "passages.jsonl", articles.passages, KnowledgeSearch)
    summary = {"passages": len(articles.passages), "files": articles.files, "skipped": articles.skipped}
    return summary, f"{len(articles.passages):,} passages from {articles.files:,} files"


def _write(
    options: Namespace, start: "Bundle", name: str, records: list[dict[str, str]], load: Callable[["Bundle"], object]
) -> None:
    from confide.bundle import Bundle, write_bundle
    from confide.bundle.manifest import Part
    from confide.corpora import licences
    from confide.storage import new_folder

    # As an absolute path, a file that is named like a corpus does not get that corpus's licence.
    part = Part(data=licences([str(options.path.resolve()) if options.path else options.corpus]))
    # The bundle gets its name last, so that the same command can be run again after any interruption.
    with new_folder(options.out) as draft:
        with write_bundle(draft, start) as writer, writer.add(options.part, part) as folder:
            (folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        load(Bundle.open(draft))  # encodes the texts now, where the progress can be seen

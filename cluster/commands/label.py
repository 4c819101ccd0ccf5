"""Add the emotion and the topic to a file of messages."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cluster.commands.options import add_bundle, add_cluster, positive


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="CSV, JSON Lines, or .txt with one message on each line")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new .csv, .tsv or .jsonl file")
    parser.add_argument("--column", metavar="NAME", help="where the messages are (default: message, text or content)")
    add_bundle(parser, "that labels")
    parser.add_argument("--workers", type=positive, metavar="N", help="1 needs no Ray; default: by the file's size")
    add_cluster(parser)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def run(options: Namespace) -> None:
    from cluster.jobs import Workers
    from cluster.shipping import bundle_files
    from confide.bundle import Bundle
    from confide.pipeline.labelling import label_file

    # On Ray, the working directory is a temporary one.
    bundle, out = Bundle.open(options.bundle), options.out.absolute()
    with Workers(options.workers, options.address, options.storage, bundle_files(bundle)) as workers:
        summary = label_file(options.file, out, options.column, bundle, workers)
    told = f"Wrote {options.out}, with labels on {summary['labelled']:,} of {summary['rows']:,} rows."
    print(json.dumps(summary) if options.json else told)

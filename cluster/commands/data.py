"""Export a test set with its turn ids, or download a corpus."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cluster.commands.options import add_test_set, names


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    export = actions.add_parser("export", help="write one JSON line for each turn; add a reply to each and score it")
    export.add_argument("name", nargs="?", type=names, help="the same as --corpus")
    export.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    add_test_set(export)
    download = actions.add_parser("download", help="fetch a corpus from its authors into CONFIDE_DATA")
    download.add_argument("name")
    download.add_argument("--mirror", metavar="URL", help="a folder on a web server that has the same files")


def run(options: Namespace) -> None:
    if options.action == "download":
        from confide.corpora.downloads import download

        print(f"{options.name} is in {download(options.name, options.mirror)}")
        return
    from cluster.eval_plan import named_turns
    from confide.bundle import require_unused
    from confide.evaluation.turns import sample_turns
    from confide.storage import new_file

    options.corpus = options.corpus or options.name
    turns = sample_turns(named_turns(options)[1], options.turns)
    lines = [json.dumps(turn.record() | {"place": f"{at} of {len(turns)}"}) + "\n" for at, turn in enumerate(turns, 1)]
    if not options.out:
        sys.stdout.writelines(lines)
        return
    require_unused(options.out)
    with new_file(options.out) as path:
        path.write_text("".join(lines))
    print(f"Wrote {len(lines):,} turns to {options.out}", file=sys.stderr)

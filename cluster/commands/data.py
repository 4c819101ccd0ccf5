"""List, check or download the public corpora, or export a test set with its turn ids."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cluster.commands.options import add_test_set, names
from confide.conversation import ConfideError


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    listing = actions.add_parser("list", help="each corpus, its licence, and whether it is there (the default)")
    check = actions.add_parser("check", help="read each corpus that is there, and count its splits")
    check.add_argument("name", nargs="?", help="only this corpus")
    for each in (parser, listing, check):
        # An action's own default would undo a --json that came before it.
        each.add_argument("--json", action="store_true", default=SUPPRESS, help="print the result as JSON")
    parser.set_defaults(json=False)
    export = actions.add_parser("export", help="write one JSON line for each turn; add a reply to each and score it")
    export.add_argument("name", nargs="?", type=names, help="the same as --corpus")
    export.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    add_test_set(export)
    download = actions.add_parser("download", help="fetch a corpus from its authors into CONFIDE_DATA")
    download.add_argument("name")
    download.add_argument("--mirror", metavar="URL", help="a folder on a web server that has the same files")


def run(options: Namespace) -> None:
    {"list": _list, "check": _check, "download": _download, "export": _export}[options.action or "list"](options)


def _list(options: Namespace) -> None:
    from confide.corpora.inventory import corpus_names, describe

    _show([describe(name) for name in corpus_names()], options.json)


def _check(options: Namespace) -> None:
    from tqdm import tqdm

    from confide.corpora.inventory import check, corpus_names

    chosen = [options.name] if options.name else corpus_names()
    found = [check(name, required=bool(options.name)) for name in tqdm(chosen, "Reading", unit="corpus", delay=2)]
    _show(found, options.json)
    if problems := [f"{each['name']}: {each['problem']}" for each in found if each["problem"]]:
        raise ConfideError("\n".join(problems))


def _show(corpora: list[dict[str, Any]], as_json: bool) -> None:
    from tabulate import tabulate

    from confide.storage import data_home

    if as_json:
        print(json.dumps({"folder": str(data_home()), "corpora": corpora}))
        return
    shown = [
        {key: ("no", "yes")[value] if isinstance(value, bool) else value for key, value in each.items()}
        | each.get("counts", {})
        for each in corpora
    ]
    table = [{key: each[key] for key in each if key not in ("folder", "counts", "problem")} for each in shown]
    print(tabulate(table, "keys", intfmt=","), f"CONFIDE_DATA is {data_home()}", sep="\n\n")


def _download(options: Namespace) -> None:
    from confide.corpora.downloads import download

    folder = download(options.name, options.mirror)
    print(json.dumps({"folder": str(folder)}) if options.json else f"{options.name} is in {folder}")


def _export(options: Namespace) -> None:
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

"""Give the studio's raters a test set, or export what they wrote and approved as a corpus."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cluster.commands.options import add_test_set
from confide.conversation import ConfideError


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    export = actions.add_parser("export", help="write conversations that `confide train --data` reads")
    contexts = actions.add_parser("contexts", help="add a test set's contexts for the raters to be shown")
    for action in (export, contexts):
        action.add_argument("file", type=Path, metavar="FILE", help="the service's `ratings` setting")
        action.add_argument("--json", action="store_true", help="print the count as JSON")
    export.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON Lines file to write")
    export.add_argument("--min-score", type=float, default=4, help="the mean needed on every scale (default: 4)")
    add_test_set(contexts)


def run(options: Namespace) -> None:
    (_export if options.action == "export" else _add_contexts)(options)


def _export(options: Namespace) -> None:
    from confide.bundle import require_unused
    from confide.ratings.export import export
    from confide.ratings.store import RatingStore

    if not 1 <= options.min_score <= 5:
        raise ConfideError("--min-score must be from 1 to 5")
    require_unused(options.out)
    count = export(RatingStore(options.file), options.out, options.min_score)
    print(json.dumps({"conversations": count}) if options.json else f"Wrote {count:,} conversations to {options.out}")


def _add_contexts(options: Namespace) -> None:
    from cluster.eval_plan import named_turns
    from confide.evaluation.turns import sample_turns
    from confide.ratings.contexts import named_contexts
    from confide.ratings.store import RatingStore

    turns = sample_turns(named_turns(options)[1], options.turns)
    count = RatingStore(options.file, create=True).add_contexts(named_contexts(turn.exchange for turn in turns))
    print(json.dumps({"contexts": count}) if options.json else f"Added {count:,} contexts to {options.file}")

"""Score dialogue systems under one protocol. Running the same command again resumes it."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cluster.commands.options import (
    ENGINE_KEYS,
    add_cluster,
    add_engine,
    add_settings,
    add_test_set,
    names,
    overrides,
    positive,
    seeds,
)
from confide.conversation import ConfideError


def add_arguments(parser: ArgumentParser) -> None:
    systems = parser.add_argument_group("systems", "Any number of each; the first is the baseline. Default: the graph.")

    def add_system(kind: str, flags: list[str], metavar: str, text: str) -> None:
        systems.add_argument(
            *flags,
            dest="systems",
            action="append",
            default=[],
            type=lambda given: (kind, given),
            metavar=metavar,
            help=text,
        )

    add_system(
        "bundle", ["--bundle", "--model"], "[NAME=]URI", "a graph, a research model, a folder of seeds, or: starter"
    )
    add_system("url", ["--url"], "[NAME=]URL", "an OpenAI-compatible server, as URL#model=NAME&key=VARIABLE")
    add_system("replies", ["--replies"], "[NAME=]FILE", "JSON Lines or CSV with reply, and id or reference")
    systems.add_argument(
        "--without",
        type=names,
        action="append",
        default=[],
        metavar="STAGES",
        help="also score the first graph with these stages off",
    )
    systems.add_argument("--ablations", action="store_true", help="also score it without each stage in turn")
    systems.add_argument("--seeds", type=seeds, metavar="1,2,3", help="decode with each, and report mean ± SD")
    add_test_set(parser)
    parser.add_argument("--partial", action="store_true", help="score a lone file that lacks some turns")
    parser.add_argument(
        "--metrics", type=names, metavar="A,B", help="metrics or single scores; `default` names the usual ones"
    )
    parser.add_argument(
        "--tokenizer", choices=["words", "whitespace"], help="whitespace takes text as already tokenised"
    )
    parser.add_argument("--samples", type=positive, metavar="N", help="replies to each turn, for precision and recall")
    parser.add_argument("--judge", metavar="URL", help="a server that judges each system against the first")
    parser.add_argument("--cases", type=Path, metavar="FILE", help="check expectations instead; exits with 1 on a miss")
    parser.add_argument("--ratings", type=Path, metavar="FILE", help="summarise the studio's human ratings instead")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the result, rows, tables and HTML report")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--workers", type=positive, metavar="N", help="1 needs no Ray; default: by the job's size")
    add_cluster(parser)
    add_engine(parser)
    add_settings(parser)


def run(options: Namespace) -> None:
    if options.ratings:
        _report_ratings(options)
        return
    from cluster.eval_plan import files_of, plan_of, systems_of
    from cluster.jobs import Workers
    from confide.bundle import require_unused
    from confide.config import load_config
    from confide.evaluation.config import EvalConfig
    from confide.evaluation.reports.tables import terminal_table
    from confide.evaluation.runner import evaluate

    keys = {"tokenizer": "scoring.tokenizer", "judge": "scoring.judge", "samples": "decoding.samples"}
    config = load_config(EvalConfig, options.config, overrides(options, **ENGINE_KEYS, **keys))
    systems = systems_of(options, config)
    if options.cases:
        from confide.evaluation.cases import check_cases

        _report_cases(options, *check_cases(options.cases, systems, config))
        return
    if options.out:
        require_unused(options.out)
    plan = plan_of(options, systems, config)
    with Workers(
        options.workers, options.address, options.storage, files_of(plan) if options.storage else ()
    ) as workers:
        evaluation = evaluate(plan, workers)
    print(json.dumps(evaluation.result) if options.json else terminal_table(evaluation.result), flush=True)
    if options.out:
        evaluation.write(options.out)
    evaluation.discard_progress()


def _report_ratings(options: Namespace) -> None:
    from confide.ratings.store import RatingStore
    from confide.ratings.summary import summarise, terminal_tables

    if any((options.systems, options.cases, options.corpus, options.data, options.metrics, options.out)):
        raise ConfideError("--ratings summarises its file and scores no system; it takes only --json")
    summary = summarise(RatingStore(options.ratings))
    print(json.dumps(summary) if options.json else terminal_tables(summary))


def _report_cases(options: Namespace, cases: int, misses: list[dict[str, object]]) -> None:
    if options.json:
        print(json.dumps({"cases": cases, "misses": misses}))
    else:
        for miss in misses:
            print(
                "{path}, line {line}: {system}: {field} is {found}, not {expected}".format(path=options.cases, **miss)
            )
    if misses:
        raise ConfideError(f"{len({miss['line'] for miss in misses})} of {cases} cases missed")
    if not options.json:
        print(f"All {cases} cases passed.")

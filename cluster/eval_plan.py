"""From the options of `confide eval` to the systems and the turns that they name."""

import re
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cluster.shipping import bundle_files, corpus_files, named_files
from confide.bundle import Bundle
from confide.bundle.seeds import seeded_runs
from confide.chat_server import ChatServer
from confide.conversation import ConfideError
from confide.corpora import CORPORA
from confide.evaluation.config import Decoding, EvalConfig, Scoring
from confide.evaluation.reply_files import ReplyFile, read_reply_file
from confide.evaluation.runner import Plan, Run
from confide.evaluation.systems import STAGES, BundleSource
from confide.evaluation.turns import Turn, corpus_turns, file_turns, row_turns
from confide.pipeline.request import check_controls
from confide.pipeline.turn import CONTROLS

DEFAULT_CORPUS = "empathetic-dialogues"


def systems_of(options: Namespace, config: EvalConfig) -> dict[str, list[Run]]:
    systems: dict[str, list[Run]] = {}
    for kind, given in options.systems or [("bundle", "starter")]:
        named = None if Path(given).exists() else re.fullmatch(r"([^=/#]+)=(.+)", given)
        for default_name, runs in _systems_at(kind, named[2] if named else given, options.seeds or [config.seed]):
            name = f"{named[1]}{default_name[1]}" if named else default_name[0]
            if name in systems and not named:
                name = f"{name} ({len(systems) + 1})"
            if name in systems:
                raise ConfideError(f"two systems are named {name}; give each its own, as NAME=...")
            systems[name] = runs
    _check_graph_decoding(systems, config.decoding)
    ablations = [*options.without, *([stage] for stage in STAGES if options.ablations)]
    return systems | _ablated(systems, ablations) if ablations else systems


def plan_of(options: Namespace, systems: dict[str, list[Run]], config: EvalConfig) -> Plan:
    files = [run.source for runs in systems.values() for run in runs if isinstance(run.source, ReplyFile)]
    corpora, absent = options.corpus or [], list[int]()
    if options.data or corpora:
        data, turns = named_turns(options)
    elif own := next((each for each in files if each.has_references), None):
        data, turns = own.path.name, _own_turns(files)
        absent = _absent_from_export(files)
        if absent and len(systems) == 1 and not options.partial:
            raise ConfideError(
                f"{own.path} has no reply for row {absent[0]} of the export ({len(absent)} are missing); "
                "--partial scores the rest"
            )
    else:  # an id starts with its corpus's name
        prefixes = ((row.optional("id") or "").partition("/")[0] for each in files for row in each.rows)
        corpora = [name for name in dict.fromkeys(prefixes) if name in CORPORA] or [DEFAULT_CORPUS]
        for each in files:
            each.rows[0].text("id", "reference")
        data, turns = named_turns(Namespace(data=None, corpus=corpora, split=options.split))
    metrics = options.metrics or ["default", *(["sample_bleu"] if config.decoding.samples > 1 else [])]
    config = config.model_copy(update={"scoring": _located(config.scoring, corpora or [turns[0].id.partition("/")[0]])})
    judged = ["judge"] if config.scoring.judge else []
    return Plan(systems, turns, data, config, [*metrics, *judged], options.turns, options.partial, len(absent))


def files_of(plan: Plan) -> list[Path]:
    """What the shards read. The turns travel inside them."""
    sources = [run.source for runs in plan.systems.values() for run in runs if isinstance(run.source, BundleSource)]
    scoring = plan.config.scoring
    files = [path for each in sources for path in bundle_files(Bundle.open(each.location))]
    named = named_files([*scoring.model_dump().values(), plan.config.engine.model])
    return [*files, *named, *corpus_files([scoring.tagger])]


def named_turns(options: Namespace) -> tuple[str, list[Turn]]:
    if options.data:
        return options.data.name + (" (valid)" if options.split == "valid" else ""), file_turns(
            options.data, options.split
        )
    corpora = options.corpus or [DEFAULT_CORPUS]
    return f"{', '.join(corpora)} ({options.split})", corpus_turns(corpora, options.split)


def _systems_at(kind: str, location: str, seeds: list[int]) -> Iterator[tuple[tuple[str, str], list[Run]]]:
    """Each system's runs, after its default name and what to add to a given one."""
    if kind == "replies":
        found = read_reply_file(Path(location))
        for name, files in found.items():
            yield (
                (name or Path(location).name.partition(".")[0], f" {name}" if len(found) > 1 else ""),
                list(map(Run, files)),
            )
    elif kind == "url":
        server = ChatServer.at(location)
        yield (server.model, ""), [Run(server, seed) for seed in seeds]
    elif location == "starter":
        yield ("graph", ""), [Run(BundleSource.at(None), seed) for seed in seeds]
    else:
        bundles = [BundleSource.at(each) for each in seeded_runs(location)]
        # Runs that were trained with several seeds already vary, so each is decoded once.
        yield (
            (Path(location).name, ""),
            [Run(each, seed) for each in bundles for seed in seeds[: 1 if bundles[1:] else None]],
        )


def _check_graph_decoding(systems: dict[str, list[Run]], decoding: Decoding) -> None:
    """What the graph cannot do is refused, unless it may be meant for another system of the run."""
    sources = [run.source for runs in systems.values() for run in runs]
    are_graphs = [each.is_graph for each in sources if isinstance(each, BundleSource)]
    if not any(are_graphs):
        return
    if all(are_graphs):
        for name in decoding.search:
            raise ConfideError(f"decoding.search.{name} is for research models; the graph has no search settings")
        if not any(isinstance(each, ChatServer) for each in sources):
            for name in sorted(decoding.controls.keys() - CONTROLS):
                raise ConfideError(f"the graph has no decoding.controls.{name}; it takes {', '.join(CONTROLS)}")
    check_controls({name: value for name, value in decoding.controls.items() if name in CONTROLS}, CONTROLS)


def _ablated(systems: dict[str, list[Run]], ablations: list[list[str]]) -> dict[str, list[Run]]:
    for stage in {stage for stages in ablations for stage in stages} - set(STAGES):
        raise ConfideError(f"the graph has no stage {stage!r} to switch off; choose from {', '.join(STAGES)}")
    for name, runs in systems.items():
        if graphs := [
            (run.source, run.seed) for run in runs if isinstance(run.source, BundleSource) and run.source.is_graph
        ]:
            return {
                f"{name} without {'+'.join(stages)}": [
                    Run(replace(graph, without=tuple(stages)), seed) for graph, seed in graphs
                ]
                for stages in ablations
            }
    raise ConfideError("only a graph has stages to switch off; add --bundle starter")


def _own_turns(files: list[ReplyFile]) -> list[Turn]:
    """Files that hold their references are their own test set. Where two share an id, the first one's counts."""
    turns: dict[str, Turn] = {}
    for each in files:
        if each.has_references:
            for turn in row_turns(each.rows):
                turns.setdefault(turn.id, turn)
    return list(turns.values())


def _absent_from_export(files: list[ReplyFile]) -> list[int]:
    """An exported row says where it stood, as "3 of 20"."""
    places = (re.fullmatch(r"(\d{1,7}) of (\d{1,7})", str(row.fields.get("place"))) for f in files for row in f.rows)
    found = {int(place[1]): int(place[2]) for place in places if place}
    return [number for number in range(1, max(found.values(), default=0) + 1) if number not in found]


def _located(scoring: Scoring, corpora: list[str]) -> Scoring:
    """Workers run in another folder, so local paths are made absolute."""
    tagger = scoring.tagger_corpus or (CORPORA[corpora[0]].acts_from if corpora[0] in CORPORA else None)
    given = scoring.model_dump(include={"bertscore_model", "vectors", "empathy_scorer"}) | {"tagger_corpus": tagger}
    paths = {
        name: str(Path(path).absolute())
        for name, path in given.items()
        if path and path not in CORPORA and Path(path).exists()
    }
    return scoring.model_copy(update={"tagger_corpus": tagger} | paths)

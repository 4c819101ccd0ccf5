"""One evaluation: find the shared turns, get every system's outputs, score them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from confide.chat_server import ChatServer
from confide.conversation import ConfideError
from confide.evaluation.config import EvalConfig
from confide.evaluation.metrics import METRICS, select
from confide.evaluation.outputs import Columns, Outputs
from confide.evaluation.provenance import provenance
from confide.evaluation.reply_files import ReplyFile
from confide.evaluation.result import RESULT_VERSION, Evaluation
from confide.evaluation.scoring import SliceScores, Tally, count_metrics, slices
from confide.evaluation.shards import Executor, SavedShards, run_here
from confide.evaluation.systems import BundleSource, SystemJob
from confide.evaluation.turns import Turn, sample_turns, with_rivals
from confide.storage import digest

RANKING_COLUMNS = {"reply_ranked_first", "passage_ranked_first"}


@dataclass(frozen=True)
class Run:
    source: BundleSource | ChatServer | ReplyFile
    seed: int = 0


@dataclass(frozen=True)
class Plan:
    systems: dict[str, list[Run]]  # the first is the baseline of the paired tests
    turns: Sequence[Turn]
    data: str  # what the turns are called
    config: EvalConfig
    metrics: Sequence[str] = ("default",)
    sample: int | None = None  # how many of the turns to test
    partial: bool = False  # a lone file may then lack some turns
    absent: int = 0  # turns of the test set that no file has, and that `turns` therefore lacks


def evaluate(plan: Plan, execute: Executor = run_here) -> Evaluation:
    chosen, config = select(plan.metrics), plan.config
    notes = {name: METRICS[name].note(config.scoring) for name in chosen}  # also finds a missing judge at once
    by_id, asked = {turn.id: turn for turn in plan.turns}, sample_turns(plan.turns, plan.sample)
    runs = [(name, run) for name, each in plan.systems.items() for run in each]
    filed = {at: run.source.join(by_id) for at, (_, run) in enumerate(runs) if isinstance(run.source, ReplyFile)}
    turns = _shared_turns(plan, asked, list(filed.values()))
    sources = {name: [run.source.describe() for run in each] for name, each in plan.systems.items()}
    truths = [turn.truth() for turn in turns]
    record = provenance(plan.data, digest(*truths), config, generated=len(filed) < len(runs))
    shards = SavedShards(digest(record, sources, chosen), execute)

    wanted = {column for name in chosen for column in METRICS[name].inputs} & Outputs.model_fields.keys()
    generated = iter(
        _generate([run for at, (_, run) in enumerate(runs) if at not in filed], turns, wanted, plan, shards)
    )
    outputs: dict[str, list[list[Columns]]] = {}
    for at, (name, _) in enumerate(runs):
        outputs.setdefault(name, []).append([filed[at][turn.id] for turn in turns] if at in filed else next(generated))
    tallies = count_metrics(_with_truth(outputs, truths), list(chosen), config.scoring, shards)
    _require_scores(plan.metrics, {score for each in tallies for score in each.metric.scores})

    result = _summary(plan, turns, tallies, [score for each in chosen.values() for score in each])
    _require_scores([name for name in plan.metrics if name not in METRICS], set(result["scores"]))
    for name, described in sources.items():
        result["systems"][name]["runs"] = described
    used = dict.fromkeys(note for each in tallies if (note := notes[each.name]))
    result |= {
        "test_turns": len(asked) + (0 if plan.sample else plan.absent),
        "notes": [*used, *_warnings(plan, result, outputs)],
        "provenance": record,
    }
    return Evaluation(result, turns, outputs, tallies, shards.discard)


def _shared_turns(plan: Plan, asked: list[Turn], files: list[dict[str, Columns]]) -> list[Turn]:
    turns = [turn for turn in asked if all(turn.id in outputs for outputs in files)]
    if len(turns) < len(asked) and len(plan.systems) == 1 and not plan.partial:
        first = next(turn for turn in asked if not all(turn.id in outputs for outputs in files))
        raise ConfideError(
            f"{next(iter(plan.systems))} has no reply for turn {first.id} ({len(asked) - len(turns)} of {len(asked)} "
            "are missing); --partial scores the rest"
        )
    if not turns:
        raise ConfideError("the systems share no turn, so there is nothing to compare")
    return turns


def _generate(
    runs: Sequence[Run], turns: Sequence[Turn], wanted: set[str], plan: Plan, shards: SavedShards
) -> list[list[Columns]]:
    if not runs:
        return []
    if bare := next((turn for turn in turns if not turn.exchange.context), None):
        raise ConfideError(f"turn {bare.id} has no messages to reply to; name a test set with --corpus or --data")
    if wanted & RANKING_COLUMNS:
        turns = with_rivals(turns, plan.turns)
    jobs = [
        SystemJob(run.source, tuple(sorted(wanted)), plan.config.decoding, plan.config.engine, run.seed)
        for run in runs
        if not isinstance(run.source, ReplyFile)
    ]
    results = shards.run([(job, turns) for job in jobs], "Replying")
    return [[{name: value for name, value in row.items() if value is not None} for row in rows] for rows in results]


def _with_truth(outputs: dict[str, list[list[Columns]]], truths: list[Columns]) -> dict[str, list[list[Columns]]]:
    first, (baseline, *_) = next(iter(outputs.items()))

    def merged(name: str, row: Columns, truth: Columns, rival: Columns) -> Columns:
        lone_sample = {"samples": [row["reply"]]} if "reply" in row else {}
        return truth | lone_sample | row | {"baseline_reply": None if name == first else rival.get("reply")}

    return {
        name: [[merged(name, *each) for each in zip(rows, truths, baseline, strict=True)] for rows in runs]
        for name, runs in outputs.items()
    }


def _require_scores(names: Sequence[str], found: set[str]) -> None:
    """A metric that was asked for by name is never left out in silence."""
    for name, scores in select([each for each in names if each != "default"]).items():
        for score in (each for each in scores if each not in found):
            needs = "a second system" if name == "judge" else f"more of {' and '.join(METRICS[name].inputs)}"
            raise ConfideError(f"{score if score in names else name} cannot be scored here: it needs {needs}")


def _warnings(plan: Plan, result: dict[str, Any], outputs: dict[str, list[list[Columns]]]) -> Iterator[str]:
    for name, (rows, *_) in outputs.items():
        if plan.data in result["systems"][name]["runs"][0].get("training", {}).get("data", ()):
            yield f"{name} was trained on a file of this name; --split valid scores only the tenth that it held out."
        if all("samples" in row and len(set(row["samples"])) == 1 for row in rows):
            yield f"The samples of {name} are all the same, since it decodes greedily; see decoding.temperature."


def _summary(plan: Plan, turns: Sequence[Turn], tallies: Sequence[Tally], scores: list[str]) -> dict[str, Any]:
    whole = SliceScores(tallies, turns, np.ones(len(turns), bool), plan.config)
    parts = {
        name: (int(chosen.sum()), whole if chosen.all() else SliceScores(tallies, turns, chosen, plan.config))
        for name, chosen in slices(turns)
    }
    baseline, systems = next(iter(plan.systems)), dict[str, Any]()
    for system in plan.systems:
        metrics = whole.of(system, scores)
        systems[system] = {
            "metrics": metrics,
            "turns_scored": {score: whole.turns_scored(system, score) for score in metrics},
            "slices": {
                name: {"turns": size, "metrics": each.of(system, scores)} for name, (size, each) in parts.items()
            },
            "against_baseline": {} if system == baseline else whole.against(system, baseline, scores),
        }
    head = {"format_version": RESULT_VERSION, "metrics": systems[baseline]["metrics"], "turns": len(turns)}
    return head | {
        "scores": [s for s in scores if any(s in each["metrics"] for each in systems.values())],
        "baseline": baseline,
        "systems": systems,
    }

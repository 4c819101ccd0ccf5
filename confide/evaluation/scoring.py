"""Turns the systems' outputs into scores, overall and by slice, with intervals and paired tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from confide.evaluation.bootstrap import interval, paired_test, resampled_sums
from confide.evaluation.config import EvalConfig, Scoring
from confide.evaluation.metrics import METRICS
from confide.evaluation.metrics.base import Metric
from confide.evaluation.outputs import Columns
from confide.evaluation.shards import SavedShards
from confide.evaluation.turns import Turn


@dataclass(frozen=True)
class MetricJob:
    name: str
    scoring: Scoring

    @property
    def computes(self) -> bool:
        return self.name != "judge"

    def open(self) -> "MetricWorker":
        metric = METRICS[self.name](self.scoring)
        metric.load()
        return MetricWorker(metric)


@dataclass(frozen=True)
class MetricWorker:
    metric: Metric

    def run(self, items: Sequence[Any]) -> list[Any]:
        return list(np.array(self.metric.count(*zip(*items, strict=True)), float).tolist())

    def close(self) -> None:
        """Its model goes with it."""


@dataclass
class Tally:
    """One metric on one run of one system."""

    system: str
    run: int
    name: str
    metric: Metric
    turns: np.ndarray  # the positions of those that have the metric's inputs
    inputs: list[tuple[Any, ...]]
    counts: np.ndarray = field(init=False)

    def within(self, chosen: np.ndarray) -> np.ndarray:
        """A row of counts for each turn of a slice; zeros for those that the metric does not apply to."""
        kept = chosen[self.turns]
        counts = self.counts[kept]
        if self.metric.pooled and kept.any() and not kept.all():
            counts = np.array(MetricWorker(self.metric).run([self.inputs[at] for at in np.flatnonzero(kept)]))
        table = np.zeros((len(chosen), self.counts.shape[1]))
        table[self.turns[kept]] = counts
        return np.asarray(table[chosen])


def count_metrics(
    systems: dict[str, list[list[Columns]]], names: Sequence[str], scoring: Scoring, shards: SavedShards
) -> list[Tally]:
    """`systems` holds, for each run of each system, one row of every known column for each turn."""
    tallies = []
    for name in names:
        metric = METRICS[name](scoring)
        for system, runs in systems.items():
            for run, rows in enumerate(runs):
                inputs = {at: tuple(map(row.get, metric.inputs)) for at, row in enumerate(rows)}
                if usable := {at: values for at, values in inputs.items() if None not in values}:
                    tallies.append(Tally(system, run, name, metric, np.array(list(usable)), list(usable.values())))
    sharded = [each for each in tallies if each.metric.sharded]
    results = iter(shards.run([(MetricJob(each.name, scoring), each.inputs) for each in sharded], "Scoring"))
    for each in tallies:
        each.counts = np.array(next(results) if each.metric.sharded else MetricWorker(each.metric).run(each.inputs))
    return tallies


def slices(turns: Sequence[Turn]) -> Iterator[tuple[str, np.ndarray]]:
    depths = np.array([len(turn.exchange.context) for turn in turns])
    skills = np.array([turn.skill or "" for turn in turns])
    named = {"single_turn": depths == 1, "multi_turn": depths > 1} | {
        s: skills == s for s in dict.fromkeys(skills) if s
    }
    yield from ((str(name), chosen) for name, chosen in named.items() if chosen.any())


class SliceScores:
    """Every score of every system on some of the turns. A system with several runs gets their mean."""

    def __init__(self, tallies: Sequence[Tally], turns: Sequence[Turn], chosen: np.ndarray, config: EvalConfig) -> None:
        conversations = np.array([turn.dialogue for turn in turns])[chosen]
        tables = [each.within(chosen) for each in tallies]
        sums = resampled_sums(np.hstack(tables), conversations, config.resamples, config.seed)
        edges = np.cumsum([table.shape[1] for table in tables])[:-1]
        self._conversations, self._seed = len(set(conversations)), config.seed
        self._values: dict[tuple[str, str], list[np.ndarray]] = {}
        self._tallies: dict[tuple[str, str], Tally] = {}
        for tally, own in zip(tallies, np.split(sums, edges, 1), strict=True):
            for score, values in zip(tally.metric.scores, tally.metric.finish(own).T, strict=True):
                if chosen[tally.turns].any() and np.isfinite(values[0]):
                    self._values.setdefault((tally.system, score), []).append(values)
                    self._tallies[tally.system, score] = tally

    def of(self, system: str, scores: Sequence[str]) -> dict[str, dict[str, float]]:
        summaries = {}
        for score in scores:
            if runs := self._values.get((system, score)):
                summaries[score] = interval(self._mean(system, score))
                if len(runs) > 1:
                    summaries[score]["sd"] = round(float(np.std([each[0] for each in runs], ddof=1)), 6)
        return summaries

    def _mean(self, system: str, score: str) -> np.ndarray:
        """A resample also draws the runs afresh, so that a lucky seed is not taken for a better system."""
        runs = np.array(self._values[system, score])
        draws = np.random.default_rng([self._seed, *system.encode(errors="replace")]).integers(
            len(runs), size=runs.shape
        )
        draws[:, 0] = range(len(runs))
        return np.asarray(np.take_along_axis(runs, draws, 0).mean(0))

    def turns_scored(self, system: str, score: str) -> int:
        return len(self._tallies[system, score].turns)

    def against(self, system: str, baseline: str, scores: Sequence[str]) -> dict[str, dict[str, float]]:
        tests = {}
        for score in scores:
            ours, theirs = self._tallies.get((system, score)), self._tallies.get((baseline, score))
            if not (ours and theirs and np.array_equal(ours.turns, theirs.turns)):
                continue
            if ours.metric.comparable(ours.counts, theirs.counts):
                one, other = (self._mean(name, score) for name in (system, baseline))
                tests[score] = paired_test(one, other, self._conversations)
        return tests

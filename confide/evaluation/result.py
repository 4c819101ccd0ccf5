"""A finished evaluation, and the folder that it is stored as."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from confide.evaluation.outputs import Columns
from confide.evaluation.scoring import Tally
from confide.evaluation.turns import Turn
from confide.storage import new_folder

RESULT_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    result: dict[str, Any]
    turns: Sequence[Turn]
    outputs: dict[str, list[list[Columns]]]  # by system, run and turn
    tallies: Sequence[Tally]
    discard_progress: Callable[[], None]  # call it once the result is safe

    def rows(self) -> Iterator[Columns]:
        """Each turn with one run's outputs and scores. `--replies` reads such rows back."""
        records = [turn.record() for turn in self.turns]
        for system, runs in self.outputs.items():
            for run, outputs in enumerate(runs):
                for record, output, scores in zip(records, outputs, self._turn_scores(system, run), strict=True):
                    yield {"system": system, "run": run + 1} | record | output | {"scores": scores}

    def write(self, out: Path) -> None:
        from confide.evaluation.reports.page import html_report
        from confide.evaluation.reports.tables import latex_table, markdown_table

        with new_folder(out) as folder:
            (folder / "result.json").write_text(json.dumps(self.result, indent=1) + "\n")
            with (folder / "rows.jsonl").open("w") as file:
                file.writelines(json.dumps(row) + "\n" for row in self.rows())
            (folder / "table.tex").write_text(latex_table(self.result), encoding="utf-8")
            (folder / "table.md").write_text(markdown_table(self.result), encoding="utf-8")
            (folder / "report.html").write_text(html_report(self), encoding="utf-8", errors="replace")

    def _turn_scores(self, system: str, run: int) -> list[dict[str, float]]:
        scores: list[dict[str, float]] = [{} for _ in self.turns]
        for tally in self.tallies:
            if (tally.system, tally.run) == (system, run) and not tally.metric.pooled:
                for position, values in zip(tally.turns, tally.metric.finish(tally.counts).round(4), strict=True):
                    pairs = zip(tally.metric.scores, values.tolist(), strict=True)
                    scores[position] |= {s: v for s, v in pairs if s in self.result["scores"] and np.isfinite(v)}
        return scores

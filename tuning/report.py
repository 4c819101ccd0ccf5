"""A search as one HTML file: its table, the best so far, parallel coordinates, importance and curves."""

import json
import math
from itertools import accumulate
from pathlib import Path
from typing import Any

import optuna

from confide.plots import new_figure, to_svg
from confide.report import render_report
from tuning.spaces import Space, corners

Row = dict[str, Any]
BEST, FIRST, OTHER = "#0b7a75", "#c2571a", "#b5bec2"
WIDE = (9.0, 3.0)


def trial_table(result: dict[str, Any]) -> list[list[str]]:
    keys, figures = list(result["best"]["settings"]), list(result["best"]["figures"])
    rows = [
        [row["trial"], row["status"], row["steps"], row["score"], *map(row["figures"].get, figures)]
        + [row["settings"][key] for key in keys]
        for row in result["trials"]
    ]
    header = ["trial", "status", "steps", "score", *figures, *(key.removeprefix("schedule.") for key in keys)]
    return [header, *([_text(value) for value in row] for row in rows)]


def html_report(result: dict[str, Any], space: Space) -> str:
    rows = [row for row in result["trials"] if not row["failure"]]
    colours = {1: FIRST, result["best"]["trial"]: BEST}
    drawn = sorted(((row, colours.get(row["trial"], OTHER)) for row in rows), key=lambda each: each[1] != OTHER)
    plots = {
        "Best so far, among the trials that ran to the end": _best_so_far(rows),
        "Curves": _curves(drawn),
        "Parallel coordinates": _parallel_coordinates(drawn, space),
        "Importance, at the last validation that every trial reached": _importance(rows, space),
    }
    return render_report(
        Path(__file__).with_name("report.html"),
        title=f"Confide search: {result['model']}",
        result=result,
        table=trial_table(result),
        plots=plots,
        fixed=json.dumps(result["fixed_settings"], indent=2, default=str),
    )


def _text(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _best_so_far(rows: list[Row]) -> str:
    figure, (panel,) = new_figure(1, WIDE)
    numbers, scores = zip(*((row["trial"], row["score"]) for row in rows if row["status"] == "finished"), strict=True)
    best = list(accumulate(scores, min))
    panel.step([*numbers, rows[-1]["trial"]], [*best, best[-1]], where="post", color=BEST)
    panel.plot(numbers, scores, "o", color=BEST)
    panel.set(xlabel="trial", ylabel="score")
    panel.locator_params("x", integer=True)
    return to_svg(figure)


def _curves(drawn: list[tuple[Row, str]]) -> str:
    figure, (panel,) = new_figure(1, WIDE)
    for row, colour in drawn:
        panel.plot(*zip(*row["history"], strict=True), ".-", color=colour)
    panel.set(xlabel="step", ylabel="score")
    return to_svg(figure)


def _parallel_coordinates(drawn: list[tuple[Row, str]], space: Space) -> str:
    def height(distribution: Any, value: Any) -> float:
        ends = corners(distribution)
        if not hasattr(distribution, "log"):
            return ends.index(value) / max(1, len(ends) - 1)
        low, high, at = (math.log(each) if distribution.log else each for each in (*ends, value))
        return float((at - low) / (high - low or 1))

    figure, (panel,) = new_figure(1, WIDE)
    for row, colour in drawn:
        panel.plot([height(each, row["settings"][key]) for key, each in space.items()], ".-", color=colour)
    for place, distribution in enumerate(space.values()):
        panel.axvline(place, color="black", linewidth=0.5)
        for value in corners(distribution):
            panel.annotate(_text(value), (place, height(distribution, value)), (3, 3), textcoords="offset points")
    panel.set_xticks(range(len(space)), [key.removeprefix("schedule.") for key in space], rotation=15)
    panel.set(yticks=[], frame_on=False)
    return to_svg(figure)


def _importance(rows: list[Row], space: Space) -> str | None:
    """Final scores would mostly show which trials were stopped early."""
    reached = min(len(row["history"]) for row in rows)
    scores = [row["history"][reached - 1][1] for row in rows]
    if len(set(scores)) < 3:
        return None
    study = optuna.create_study()
    for row, score in zip(rows, scores, strict=True):
        study.add_trial(optuna.create_trial(params=row["settings"], distributions=space, value=score))
    shares = optuna.importance.get_param_importances(study)
    figure, (panel,) = new_figure(1, WIDE)
    panel.barh(list(shares)[::-1], list(shares.values())[::-1], color=BEST)
    return to_svg(figure)

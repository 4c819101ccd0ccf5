"""What a search found, and the folder that it leaves: the best bundle, with the search's records inside."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from confide.conversation import ConfideError
from confide.formats import read_record
from confide.storage import new_folder
from tuning.folder import SearchFolder
from tuning.objectives import objective_of
from tuning.plan import Plan
from tuning.report import html_report, trial_table

FORMAT_VERSION = 1
RECORDS = "search"


def summarise(plan: Plan, trials: Sequence[Any], search: SearchFolder) -> dict[str, Any]:
    rows = [_row(plan, each) for each in trials]
    if not (finished := [row for row in rows if row["status"] == "finished"]):
        search.remove()  # resumed, it would only fail again, whatever had been put right
        raise ConfideError(f"no trial finished; the first failed with: {rows[0]['failure']}")
    best = min(finished, key=lambda row: row["score"])
    return {
        "format_version": FORMAT_VERSION,
        "model": plan.name,
        "objective": objective_of(plan.name).formula,
        "best": best,
        "trials": rows,
        "steps": sum(row["steps"] for row in rows),
        "steps_without_stopping": best["steps"] * len(rows),
        "fixed_settings": plan.settings,
    }


def _row(plan: Plan, trial: Any) -> dict[str, Any]:
    report = trial.last_result
    failure = report.get("failure")
    if trial.status == trial.ERROR:
        failure = str(trial.get_error()).strip().splitlines()[-1]
    history = report.get("history", [])
    return {
        "trial": trial.config["trial"],
        "status": "failed" if failure else "finished" if report.get("finished") else "stopped",
        "failure": failure,
        "score": None if failure else history[-1][1],
        "steps": report.get("steps", 0),
        "settings": {key: trial.config[key] for key in plan.space},
        "figures": report.get("figures", {}),
        "history": history,
        "nodes": report.get("nodes", []),
    }


def terminal_table(result: dict[str, Any]) -> str:
    header, *rows = trial_table(result)
    failures = [f"Trial {row['trial']} failed: {row['failure']}" for row in result["trials"] if row["failure"]]
    best = f"The best is trial {result['best']['trial']}, by the lowest {result['objective']}."
    spent = f"The search took {result['steps']:,} steps; with no early stop, {result['steps_without_stopping']:,}."
    return "\n".join([tabulate(rows, header, disable_numparse=True), "", *failures, best, spent])


def stored_table(bundle: Path) -> str:
    """The table of the search that wrote this bundle."""
    path = bundle / RECORDS / "result.json"
    try:
        return terminal_table(read_record(path, "search result", FORMAT_VERSION))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise ConfideError(f"{path} is damaged: it lacks a search's trials or their best") from None


def write_result(plan: Plan, result: dict[str, Any], trials: Sequence[Any], search: SearchFolder, out: Path) -> None:
    """Then removes the search's checkpoints, which are large, and are pickles."""
    best = next(each for each in trials if each.config["trial"] == result["best"]["trial"])
    with new_folder(out) as folder:
        search.fetch(f"{best.checkpoint.path}/bundle", folder)
        (records := folder / RECORDS).mkdir()
        (records / "result.json").write_text(json.dumps(result, indent=2, default=str), encoding="utf-8")
        (records / "table.txt").write_text(terminal_table(result) + "\n", encoding="utf-8")
        (records / "report.html").write_text(html_report(result, plan.space), encoding="utf-8")
        for events in search.find("trial-*/events.out.*"):
            search.fetch(events, records / "tensorboard" / events.parent.name.rpartition("-")[0] / events.name)
    search.remove()

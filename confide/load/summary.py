"""A load test's figures, table and plot."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from tabulate import tabulate

from confide.load.replay import Timing

PERCENTILES = (50, 95, 99)
TIMES = {"first_token_ms": "first token", "between_tokens_ms": "between tokens", "reply_ms": "reply"}


def summarise(timings: Sequence[Timing], tokens: int) -> dict[str, Any]:
    """A reply of another length, such as the guard's fixed text, is no fair sample and is not counted."""
    whole = [
        (each.sent, each.first, each.ended)
        for each in timings
        if each.first and not each.error and each.tokens == tokens
    ]
    seconds = max(each.ended for each in timings) - min(each.sent for each in timings)
    sent, first, ended = 1000 * np.array(whole).reshape(-1, 3).T
    times = first - sent, (ended - first) / max(1, tokens - 1), ended - sent
    errors = Counter(each.error for each in timings if each.error)
    return {
        "replies": len(whole),
        "other_length": len(timings) - len(whole) - errors.total(),
        "errors": dict(errors),
        "seconds": round(seconds, 2),
        "replies_per_second": round(len(whole) / seconds, 3),
    } | {
        name: {f"p{each}": round(float(np.percentile(values, each)), 1) if whole else None for each in PERCENTILES}
        for name, values in zip(TIMES, times, strict=True)
    }


def memory_gb(pid: int) -> float:
    """Of a process and its children. PSS counts what they share once; where there is none, RSS."""
    root = psutil.Process(pid)
    sizes = (each.memory_full_info() for each in (root, *root.children(recursive=True)))
    return round(float(sum(getattr(each, "pss", each.rss) for each in sizes)) / 1e9, 3)


def table(runs: Sequence[dict[str, Any]]) -> str:
    rows = [
        {"load": run["load"], "replies/s": run["replies_per_second"]}
        | {f"{title}, ms\np50 / p95 / p99": " / ".join(map(str, run[name].values())) for name, title in TIMES.items()}
        | {"errors": ", ".join(f"{count} of {kind}" for kind, count in run["errors"].items()) or 0}
        | {"memory, GB": run.get("memory_gb")}
        for run in runs
    ]
    return tabulate(rows, "keys", missingval="-")


def plot(runs: Sequence[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes, rates = figure.subplots(), [run["replies_per_second"] for run in runs]
    for each in PERCENTILES:
        axes.plot(rates, [run["reply_ms"][f"p{each}"] for run in runs], "o", label=f"p{each}")
    for rate, run in zip(rates, runs, strict=True):
        axes.annotate(run["load"], (rate, run["reply_ms"]["p99"] or 0), xytext=(0, 6), textcoords="offset points")
    axes.set(xlabel="Replies a second", ylabel="Reply time, ms", xlim=0, ylim=0)
    axes.legend()
    figure.savefig(path)

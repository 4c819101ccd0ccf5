"""What the ratings add up to. The unit is the item, since its raters' answers are not independent."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import Any

from scipy.stats import binomtest
from tabulate import tabulate

from confide.conversation import ConfideError
from confide.ratings.agreement import alpha, interval, nominal
from confide.ratings.records import QUESTIONS, Item
from confide.ratings.store import RatingStore

Row = dict[str, Any]
TITLES = {
    "scales": "Scores from 1 to 5: the mean over items, and its standard error",
    "pairs": "A/B: each item goes to its majority; win rate and two-sided binomial p leave ties out",
    "agreement": "Agreement: Krippendorff's alpha on items with several raters (1 is full, 0 is chance)",
    "guided_writing": "Guided writing: where the replies came from",
}


def summarise(store: RatingStore) -> dict[str, Any]:
    items, writings = store.rated_items(), store.writings()
    if not items and not writings:
        raise ConfideError(f"{store.path} has no ratings yet")
    sources = Counter(source for writing in writings for source in writing.sources)
    return {
        "raters": len({*store.items_by_rater(), *(writing.rater for writing in writings)}),
        "items": len(items),
        "scales": list(_scales(items)),
        "pairs": list(_pairs(items)),
        "agreement": list(_agreement(items)),
        "guided_writing": [{"source": source, "replies": count} for source, count in sorted(sources.items())],
    }


def terminal_tables(summary: dict[str, Any]) -> str:
    blocks = [f"Raters: {summary['raters']}. Rated items: {summary['items']}."]
    for key, title in TITLES.items():
        if rows := summary[key]:
            headers = {name: name.replace("_", " ") for name in rows[0]}
            blocks.append(f"{title}\n{tabulate(rows, headers, floatfmt='.3g', missingval='-')}")
    return "\n\n".join(blocks)


def _by_lineup(items: Sequence[Item], task: str) -> list[tuple[tuple[str, ...], list[Item]]]:
    groups: defaultdict[tuple[str, ...], list[Item]] = defaultdict(list)
    for item in items:
        if item.task == task:
            groups[tuple(sorted(each.model for each in item.candidates))].append(item)
    return [(models, groups[models]) for models in sorted(groups)]


def _scales(items: Sequence[Item]) -> Iterator[Row]:
    for (model,), group in _by_lineup(items, "scales"):
        for question in QUESTIONS["scales"]:
            means = [item.mean(question) for item in group]
            yield {
                "model": model,
                "question": question,
                "mean": fmean(means),
                "standard_error": stdev(means) / len(means) ** 0.5 if len(means) > 1 else None,
                "items": len(group),
                "ratings": sum(len(item.answers[question]) for item in group),
            }


def _pairs(items: Sequence[Item]) -> Iterator[Row]:
    for task in ("replies", "conversations"):
        for (model, against), group in _by_lineup(items, task):
            for question in QUESTIONS[task]:
                won = Counter(winner.model for item in group if (winner := item.winner(question)))
                decided = won.total()
                yield {
                    "task": task,
                    "question": question,
                    "model": model,
                    "against": against,
                    "wins": won[model],
                    "losses": won[against],
                    "ties": len(group) - decided,
                    "win_rate": won[model] / decided if decided else None,
                    "p": float(binomtest(won[model], decided).pvalue) if decided else None,
                }


def _agreement(items: Sequence[Item]) -> Iterator[Row]:
    for task, questions in QUESTIONS.items():
        for question in questions:
            if answers := [item.answers[question] for item in items if item.task == task]:
                yield {
                    "task": task,
                    "question": question,
                    "alpha": alpha(answers, interval if task == "scales" else nominal),
                    "items": sum(len(each) > 1 for each in answers),
                }

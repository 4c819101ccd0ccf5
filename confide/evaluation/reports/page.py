"""The report: one HTML file that loads nothing else."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from confide.evaluation.metrics.base import TOKENIZERS
from confide.evaluation.outputs import Columns
from confide.evaluation.reports.tables import by_system, caption
from confide.evaluation.result import Evaluation
from confide.evaluation.turns import Turn
from confide.plots import new_figure, to_svg
from confide.report import render_report
from confide.training.batching import sample

SAMPLES = 20
MATRICES = 4
MATRIX_LABELS = 40


def html_report(evaluation: Evaluation) -> str:
    result, turns = evaluation.result, evaluation.turns
    outputs = {name: runs[0] for name, runs in evaluation.outputs.items()}
    replies = {name: [row["reply"] for row in rows] for name, rows in outputs.items() if "reply" in rows[0]}
    parts = next(iter(result["systems"].values()))["slices"]
    matrices = {name: pairs for name, rows in outputs.items() if (pairs := _emotion_pairs(turns, rows))}
    distinct = {tuple(sorted(pairs.items())): name for name, pairs in reversed(matrices.items())}.values()
    runs = {name: each["runs"] for name, each in result["systems"].items()}
    return render_report(
        Path(__file__).with_name("page.html"),
        title="Confide evaluation",
        caption=caption(result),
        tables=list(by_system(result)),
        slices={f"{name} ({each['turns']:,} turns)": list(by_system(result, name)) for name, each in parts.items()},
        comparison=_comparison(result) if result["scores"] else "",
        lengths=_lengths(replies, turns, result["provenance"]["scoring"]["tokenizer"]) if replies else "",
        matrices={name: _confusion(matrices[name]) for name in [n for n in matrices if n in distinct][:MATRICES]},
        samples=[
            (turns[at].record(), {name: texts[at] for name, texts in replies.items()})
            for at in sorted(sample(range(len(turns)), SAMPLES))
        ],
        method=json.dumps(result["provenance"] | {"systems": runs}, indent=2),
    )


def _comparison(result: dict[str, Any]) -> str:
    names = list(result["systems"])
    figure, panels = new_figure(len(result["scores"]), (3.8, 0.8 + 0.19 * len(names)), sharey=True)
    for score, panel in zip(result["scores"], panels, strict=True):
        for row, system in enumerate(result["systems"].values()):
            if found := system["metrics"].get(score):
                panel.plot([found["low"], found["high"]], [row, row], color=f"C{row % 10}")
                panel.plot(found["value"], row, "o", color=f"C{row % 10}", markersize=4)
        panel.set(title=score, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        panel.grid(axis="x", alpha=0.3)
    return to_svg(figure)


def _lengths(replies: dict[str, list[str]], turns: Sequence[Turn], tokenizer: str) -> str:
    columns = [[turn.exchange.reply.text for turn in turns], *replies.values()]
    figure, (panel,) = new_figure(1, (8, 1 + 0.3 * len(columns)))
    lengths = [[len(TOKENIZERS[tokenizer](text)) for text in column] for column in columns]
    panel.boxplot(
        lengths, orientation="horizontal", tick_labels=["reference", *replies], whis=(5, 95), showfliers=False
    )
    panel.set(xlabel="words and punctuation marks: quartiles, and the 5th and 95th percentiles")
    panel.invert_yaxis()
    return to_svg(figure)


def _emotion_pairs(turns: Sequence[Turn], rows: Sequence[Columns]) -> Counter[tuple[str, str]]:
    pairs = ((turn.exchange.conversation.emotion, row.get("emotions")) for turn, row in zip(turns, rows, strict=True))
    return Counter((true, best[0]) for true, best in pairs if true and best)


def _confusion(pairs: Counter[tuple[str, str]]) -> str:
    commonest = Counter(label for pair in pairs.elements() for label in pair).most_common(MATRIX_LABELS)
    labels = sorted(label for label, _ in commonest)
    counts = np.array([[pairs[true, found] for found in labels] for true in labels])
    figure, (panel,) = new_figure(1, (3 + 0.14 * len(labels), 2.2 + 0.14 * len(labels)))
    image = panel.imshow(counts / np.maximum(counts.sum(1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1)
    panel.set_xticks(range(len(labels)), labels, rotation=90)
    panel.set(yticks=range(len(labels)), yticklabels=labels, xlabel="predicted", ylabel="true")
    figure.colorbar(image, label="share of the true label's turns", shrink=0.7)
    return to_svg(figure)

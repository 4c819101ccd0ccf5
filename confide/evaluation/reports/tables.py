"""A result as a table: for the terminal, in Markdown and in LaTeX."""

import re
from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from confide.training.batching import chunked

SIGNIFICANT = 0.05
COLUMNS_AT_ONCE = 4
SCORES_AT_ONCE = 6
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}"}
Result = dict[str, Any]


def cell(system: Result, score: str, part: str | None = None) -> str:
    """The score and its interval, or the mean ± SD of several runs."""
    if not (found := (system["slices"][part] if part else system)["metrics"].get(score)):
        return ""
    spread = f"± {found['sd']:.2f}" if "sd" in found else f"[{found['low']:.2f}, {found['high']:.2f}]"
    differs = not part and system["against_baseline"].get(score, {}).get("p", 1) < SIGNIFICANT
    return f"{found['value']:.2f} {spread}{'*' if differs else ''}"


def caption(result: Result) -> list[str]:
    data, turns, asked = result["provenance"]["data"], result["turns"], result["test_turns"]
    if len(result["systems"]) > 1:
        lines = [f"{data}: the {len(result['systems'])} systems share {turns:,} of {asked:,} turns."]
        lines.append(f"* differs from {result['baseline']} in a paired bootstrap test, p < {SIGNIFICANT}.")
    else:
        lines = [f"{data}: {turns:,} turns." if turns == asked else f"{data}: {turns:,} of {asked:,} turns."]
    seeded = any(len(system["runs"]) > 1 for system in result["systems"].values())
    lines.append("In brackets, 95% bootstrap intervals." + (" After ±, the SD over seeds." if seeded else ""))
    fewer = {s: n for each in result["systems"].values() for s, n in each["turns_scored"].items() if n < turns}
    if fewer:
        lines.append("On fewer turns: " + ", ".join(f"{score} ({count:,})" for score, count in fewer.items()) + ".")
    return lines + list(result["notes"])


def terminal_table(result: Result) -> str:
    """A column for each system. A lone system gets a column for each slice instead."""
    columns = [(name, system, None) for name, system in result["systems"].items()]
    if len(columns) == 1:
        ((_, system, _),) = columns
        parts = [(name, each["turns"]) for name, each in system["slices"].items() if each["turns"] < result["turns"]]
        columns += [(f"{name} ({turns:,})", system, name) for name, turns in parts]
    blocks = []
    for chunk in chunked(columns, COLUMNS_AT_ONCE):
        rows = [[score, *(cell(system, score, part) for _, system, part in chunk)] for score in result["scores"]]
        blocks.append(tabulate([row for row in rows if any(row[1:])], ["", *(name for name, _, _ in chunk)]))
    return "\n\n".join([*blocks, "\n".join(caption(result))])


def by_system(result: Result, part: str | None = None) -> Iterator[list[list[str]]]:
    """Tables with a header and a row for each system, and no more scores than fit a page."""
    for scores in chunked(result["scores"], SCORES_AT_ONCE):
        rows = [[name, *(cell(system, score, part) for score in scores)] for name, system in result["systems"].items()]
        yield [["system", *scores], *(row for row in rows if any(row[1:]))]


def markdown_table(result: Result) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\|*<`]|\](?=\())", r"\\\1", text)

    tables = [[list(map(plain, row)) for row in table] for table in by_system(result)]
    return (
        "\n\n".join([*(tabulate(each, "firstrow", "github") for each in tables), *map(plain, caption(result))]) + "\n"
    )


def latex_table(result: Result) -> str:
    """Needs the booktabs package."""

    def plain(text: str) -> str:
        return re.sub(r"[][\\~^±<>&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), text)

    tables = [[list(map(plain, row)) for row in table] for table in by_system(result)]
    lines = [r"\begin{table*}", r"\centering\scriptsize"]
    for header, *rows in tables:
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            r"\midrule",
        ]
        lines += [*(" & ".join(row) + r" \\" for row in rows), r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join([*lines, rf"\caption{{{plain(' '.join(caption(result)))}}}", r"\end{table*}", ""])

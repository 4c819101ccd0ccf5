"""Plots as SVG text."""

import io
import math
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Labels are users' text, so a dollar sign must not start a formula. The salt makes a plot's ids repeat.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "confide", "text.parse_math": False, "font.size": 9}


def new_figure(panels: int, size: tuple[float, float] = (3.6, 2.6), **sharing: Any) -> tuple[Figure, list[Any]]:
    matplotlib.rcParams.update(_STYLE)
    columns = min(panels, 3)
    rows = math.ceil(panels / columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for unused in grid[panels:]:
        unused.remove()
    return figure, grid[:panels]


def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]

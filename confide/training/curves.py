"""A run's losses and validation figures, as data and as a plot."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from confide.plots import new_figure, to_svg

PLOTTED_POINTS = 60
Curve = Sequence[dict[str, float]]


def write_curves(curve: Curve, folder: Path) -> None:
    (folder / "curve.jsonl").write_text("".join(json.dumps(point) + "\n" for point in curve))
    if curve:
        (folder / "curve.svg").write_text(plot_curves({"": curve}), encoding="utf-8")


def plot_curves(curves: Mapping[str, Curve], names: Sequence[str] = ()) -> str:
    """One panel for each named figure, by default for all, with a line for each run."""
    keys = (name for curve in curves.values() for point in curve for name in point if name != "step")
    names = names or list(dict.fromkeys(keys))
    figure, panels = new_figure(len(names))
    for name, panel in zip(names, panels, strict=True):
        for label, curve in curves.items():
            if points := [(point["step"], point[name]) for point in curve if name in point]:
                means = [part.mean(0) for part in np.array_split(np.array(points), min(len(points), PLOTTED_POINTS))]
                panel.plot(*np.transpose(means), label=label, marker="." if len(points) < PLOTTED_POINTS else "")
        panel.set(title=name.replace("_", " "), xlabel="step")
    if len(curves) > 1:
        panels[0].legend(fontsize="small")
    return to_svg(figure)

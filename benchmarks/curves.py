"""Plots the validation figures of several runs together."""

import argparse
from pathlib import Path

from confide.bundle import Bundle
from confide.bundle.model_card import MODEL_PART
from confide.corpora.files import read_json_lines
from confide.training.curves import plot_curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="an SVG file")
    parser.add_argument("figures", help="with commas between them, such as perplexity,kl")
    parser.add_argument("runs", nargs="+", type=Path)
    options = parser.parse_args()
    curves = {run.name: list(read_json_lines(Bundle.open(run).file(MODEL_PART, "curve.jsonl"))) for run in options.runs}
    options.out.write_text(plot_curves(curves, options.figures.split(",")), encoding="utf-8")


if __name__ == "__main__":
    main()

"""Every metric as a Hugging Face `evaluate` module, with no hub script behind it.

Importing `evaluate` takes seconds, so `confide eval` calls the same metrics without this wrapper.
"""

from typing import Any

import evaluate
import numpy as np
from datasets import Features, List, Value

from confide.config import merged_config
from confide.conversation import ConfideError
from confide.evaluation.bootstrap import interval, resampled_sums
from confide.evaluation.config import EvalConfig, Scoring
from confide.evaluation.metrics import METRICS

_TEXT, _TEXTS = Value("string"), List(Value("string"))
_TYPES = {
    **dict.fromkeys(["reply", "reference", "baseline_reply", "knowledge", "emotion", "act"], _TEXT),
    **dict.fromkeys(["next_emotion", "true_next_emotion"], _TEXT),
    **dict.fromkeys(["samples", "references", "reference_acts", "emotions", "keywords", "true_keywords"], _TEXTS),
    "messages": List({"role": _TEXT, "content": _TEXT}),
}
_CONVENTIONAL = {"reply": "predictions", "samples": "predictions", "reference": "references"}


class MetricModule(evaluate.Metric):  # type: ignore[misc]
    def __init__(self, name: str, scoring: Scoring) -> None:
        self._metric = METRICS[name](scoring)
        self._metric.load()
        super().__init__(config_name=name, keep_in_memory=True)  # or parallel trials would share one cache file

    def _info(self) -> evaluate.MetricInfo:
        types = {_CONVENTIONAL.get(name, name): _TYPES.get(name, Value("float64")) for name in self._metric.inputs}
        return evaluate.MetricInfo(
            description=self._metric.__doc__, citation="", inputs_description=", ".join(types), features=Features(types)
        )

    def _compute(self, intervals: bool = False, **columns: Any) -> dict[str, Any]:
        metric = self._metric
        counts = np.array(
            metric.count(*(list(columns[_CONVENTIONAL.get(name, name)]) for name in metric.inputs)), float
        )
        if not intervals:
            return dict(zip(metric.scores, metric.finish(counts.sum(0)).tolist(), strict=True))
        values = metric.finish(resampled_sums(counts, np.arange(len(counts)), EvalConfig().resamples, 0))
        return dict(zip(metric.scores, map(interval, values.T), strict=True))


def load(name: str, **scoring: Any) -> MetricModule:
    """For example `load("bleu", tokenizer="whitespace").compute(predictions=..., references=...)`."""
    if name not in METRICS:
        raise ConfideError(f"no metric is named {name!r}; choose from {', '.join(METRICS)}")
    return MetricModule(name, merged_config(Scoring, scoring))

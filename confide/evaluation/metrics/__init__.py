"""The metrics by name. Each gives one or more scores."""

from collections.abc import Sequence

from confide.conversation import ConfideError
from confide.evaluation.metrics import (
    accuracy,
    foresight,
    judge,
    likelihood,
    model_scored,
    multi_reference,
    overlap,
    variety,
)
from confide.evaluation.metrics.base import Metric

METRICS: dict[str, type[Metric]] = {
    "bleu": overlap.Bleu,
    "rouge_l": overlap.RougeL,
    "bertscore": model_scored.BertScore,
    "dist": variety.Distinct,
    "word_perplexity": likelihood.WordPerplexity,
    "unknown_words": likelihood.UnknownWords,
    "reconstruction_perplexity": likelihood.ReconstructionPerplexity,
    "kl": likelihood.Divergence,
    "subword_perplexity": likelihood.SubwordPerplexity,
    "bits_per_byte": likelihood.BitsPerByte,
    "p_at_1_of_100": accuracy.PrecisionAt1,
    "emotion": accuracy.EmotionAccuracy,
    "next_emotion": foresight.NextEmotion,
    "keywords": foresight.Keywords,
    "keyword_use": foresight.KeywordUse,
    "length_accuracy": accuracy.LengthAccuracy,
    "gate_accuracy": accuracy.GateAccuracy,
    "knowledge_r1": accuracy.KnowledgeRecall,
    "knowledge_f1": overlap.KnowledgeF1,
    "empathy": model_scored.Empathy,
    "judge": judge.Judge,
    "sample_bleu": multi_reference.SampleBleu,
    "bow": multi_reference.BagOfVectors,
    "act": multi_reference.ActMatch,
    "act_agreement": multi_reference.ActAgreement,
    "reply_length": variety.Length,
    "self_repetition": variety.SelfRepetition,
    "context_repetition": variety.ContextRepetition,
    "vocabulary": variety.VocabularyUse,
}
# Those that need no further model. Each is given wherever a system has what it takes.
DEFAULT = [name for name, metric in METRICS.items() if not metric.sharded and name != "sample_bleu"]


def select(names: Sequence[str]) -> dict[str, list[str]]:
    """The wanted scores of each metric. A name is that of a metric or of one score, or "default"."""
    wanted = {each for name in names for each in (DEFAULT if name == "default" else [name])}
    if unknown := wanted - METRICS.keys() - {score for metric in METRICS.values() for score in metric.scores}:
        raise ConfideError(f"no metric is named {min(unknown)!r}; choose from default, {', '.join(METRICS)}")
    chosen = {name: [s for s in metric.scores if {name, s} & wanted] for name, metric in METRICS.items()}
    return {name: scores for name, scores in chosen.items() if scores}

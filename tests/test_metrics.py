import math
import random
import shutil
from itertools import pairwise

import numpy as np
import pytest
import sacrebleu

from benchmarks.published_outputs import published_rows
from confide.evaluation.bootstrap import interval, paired_test, resampled_sums
from confide.evaluation.metrics import METRICS
from confide.evaluation.modules import load
from confide.evaluation.ranking import ranked_first
from confide.words import join_words, split_words
from tests.tiny import TEXTS, write, write_rows

REPLIES, REFERENCES = TEXTS[:300], [f"{one[:40]} {other}" for one, other in pairwise(TEXTS[:301])]
CONTEXT = [{"role": "user", "content": "My old dog died today."}]


def score(name, scoring=None, **columns):
    return load(name, **scoring or {}).compute(**columns)


@pytest.mark.parametrize(
    ("raw", "published"),
    [
        ("I'm sure you CAN'T; it's Ann's.", "i am sure you can not ; it is ann 's ."),
        ("I haven’t, she's gonna say \"won't\"...", "i have n't , she 's gon na say `` will not '' ..."),
    ],
)
def test_raw_and_published_text_give_the_same_words(raw, published):
    assert split_words(raw) == split_words(published) == split_words(join_words(split_words(raw)))


def test_bleu_agrees_with_sacrebleu():
    ours = score("bleu", {"tokenizer": "whitespace"}, predictions=REPLIES, references=REFERENCES)
    scorers = (sacrebleu.BLEU(tokenize="none", smooth_method="none", max_ngram_order=order) for order in (1, 2, 3, 4))
    theirs = [each.corpus_score(REPLIES, [REFERENCES]).score for each in scorers]
    assert list(ours.values()) == pytest.approx([*theirs, np.mean(theirs)]) and 0 < theirs[3] < 90
    assert score("bleu", predictions=REPLIES, references=REPLIES)["bleu4"] == 100


def test_bertscore_agrees_with_the_authors_package(tiny_encoder, tmp_path):
    import bert_score

    # That package takes any path with "t5" in it for T5, and needs to be told the longest input.
    folder = shutil.copytree(tiny_encoder, tmp_path / "bert")
    write(folder / "tokenizer_config.json", {"model_max_length": 512})
    precision, recall, f1 = bert_score.score(REPLIES[:20], REFERENCES[:20], str(folder), num_layers=1)
    scoring = {"bertscore_model": str(folder), "bertscore_layer": 1, "tokenizer": "whitespace"}
    ours = score("bertscore", scoring, predictions=REPLIES[:20], references=REFERENCES[:20])
    assert list(ours.values()) == pytest.approx(
        [100 * each.mean().item() for each in (f1, precision, recall)], abs=1e-3
    )


def test_the_published_outputs_give_the_published_figures(real_corpora, confide, tmp_path):
    rows = write_rows(tmp_path / "published.jsonl", published_rows(joinable=False))
    systems = confide("eval", "--replies", rows, "--tokenizer", "whitespace", "--metrics", "bleu4,avg_bleu,dist")[
        "systems"
    ]
    figures = {
        name: [round(each["value"], 2) for each in system["metrics"].values()] for name, system in systems.items()
    }
    assert figures["MoEL (published)"] == [2.90, 8.39, 0.62, 2.89]
    assert figures["TRS (published)"] == [3.02, 9.34, 0.41, 1.68]
    assert figures["Multi-TRS (published)"] == [2.98, 8.67, 0.63, 3.18]


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        ("rouge_l", {"predictions": ["a b c d"], "references": ["a c x d y z"]}, [60]),
        ("dist", {"predictions": ["a b a", "b a c"]}, [50, 75]),
        ("reply_length", {"predictions": ["Oh no!", "Hi"]}, [2]),
        ("self_repetition", {"predictions": ["a b c a b c"]}, [25]),
        ("context_repetition", {"predictions": ["your old dog died sadly"], "messages": [CONTEXT]}, [100 / 3]),
        ("vocabulary", {"predictions": ["a a b new"], "references": ["a a a a b b b c c d"]}, [50, 25, 0, 25]),
        ("knowledge_f1", {"predictions": ["The cat purrs."], "knowledge": ["A cat sleeps, often."]}, [40]),
        (
            "word_perplexity",
            {"word_nats": [math.log(2), 3 * math.log(32)], "words": [1, 3], "unknown_words": [0, 0]},
            [16],
        ),
        ("bits_per_byte", {"text_nats": [10 * math.log(2)], "references": ["café"]}, [2]),
        ("emotion", {"emotions": [list("abcde")] * 4, "emotion": list("acez")}, [25, 50, 75]),
        ("gate_accuracy", {"knowledge_wanted": [1, 1, 0, 0], "wants_knowledge": [1, 0, 0, 0]}, [75]),
        ("sample_bleu", {"predictions": [["a b", "x"]], "references": [["a b", "y", "z", "w"]]}, [50, 25] * 4),
    ],
)
def test_a_metric_gives_the_figure_worked_by_hand(name, columns, expected):
    assert list(score(name, **columns).values()) == pytest.approx(expected)


def test_bow_scores_are_cosines_of_means_and_of_extrema(tmp_path):
    scoring = {"vectors": str(write(tmp_path / "vectors.txt", "a 3 -1\nb -1 -4\nc 1 0\n"))}
    scores = score("bow", scoring, predictions=[["a b"]], references=[["c", "a b"]])
    assert list(scores.values()) == pytest.approx([100, 50 + 50 * 2 / 29**0.5, 100, 50 + 50 * 3 / 5])


def test_act_scores_compare_tagged_acts_with_the_references():
    columns = {
        "predictions": [["Uh-huh.", "Uh-huh."]],
        "references": [["Yes.", "Do you like it?"]],
        "messages": [CONTEXT],
    }
    scores = score("act", **columns, reference_acts=[["acknowledge_(backchannel)"]])
    assert scores == {"act_precision": 100, "act_recall": 50}


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("I'm so sorry for your loss.", "reactions"),
        ("When my dog died last year I felt lost for months.", "interpretations"),
        ("What happened?", "explorations"),
        ("Use a bigger pan.", None),
    ],
)
def test_the_empathy_scorer_tells_the_mechanisms_apart(reply, shown):
    scores = score("empathy", predictions=[reply], messages=[CONTEXT])
    assert [name for name, value in scores.items() if value] == [f"empathy_{shown}"] * bool(shown)


def test_every_metric_is_a_described_evaluate_module():
    import evaluate

    for name in (name for name, metric in METRICS.items() if not metric.sharded):
        assert isinstance(module := load(name), evaluate.Metric) and module.description
    module = load("rouge_l")
    for start in (0, 150):
        module.add_batch(predictions=REPLIES[start : start + 150], references=REFERENCES[start : start + 150])
    found = module.compute(intervals=True)["rouge_l"]
    assert found["low"] < found["value"] < found["high"]
    assert found["value"] == pytest.approx(score("rouge_l", predictions=REPLIES, references=REFERENCES)["rouge_l"])


def test_the_modules_take_next_emotions_and_keywords_as_text():
    emotions = score("next_emotion", next_emotion=["sad", "proud"], true_next_emotion=["sad", "sad"])
    assert emotions == {"next_emotion_accuracy": 50, "next_emotion_majority": 100}
    assert score("keywords", keywords=[[], ["dog"]], true_keywords=[["cat"], ["dog"]])["keyword_recall"] == 50
    assert score("keyword_use", predictions=["Poor dog."], keywords=[["dog"]]) == {"keyword_use": 100}


def test_a_random_ranker_is_right_once_in_a_hundred_and_a_constant_one_never():
    assert np.mean(list(map(ranked_first, np.random.default_rng(0).random((20_000, 100))))) == pytest.approx(
        0.01, abs=0.003
    )
    assert not ranked_first(np.ones(100))


@pytest.mark.parametrize(("name", "which"), [("dist", "dist2"), ("bleu", "bleu2")])
def test_an_interval_is_as_wide_as_fresh_test_sets_vary(name, which):
    rng, module = random.Random(0), load(name)

    def test_set():
        texts = [" ".join(str(int(rng.paretovariate(0.7))) for _ in range(rng.randint(4, 12))) for _ in range(400)]
        return {"predictions": texts[:200]} | ({"references": texts[200:]} if name == "bleu" else {})

    spread = np.std([module.compute(**test_set())[which] for _ in range(60)])
    found = module.compute(**test_set(), intervals=True)[which]
    assert 0.7 < (found["high"] - found["low"]) / (2 * 1.96 * spread) < 1.5


def test_turns_of_one_conversation_count_as_one_draw():
    counts = np.random.default_rng(0).random((50, 1))
    once = interval(resampled_sums(counts, np.arange(50), 200, 0)[:, 0])
    assert interval(resampled_sums(counts.repeat(4, 0) / 4, np.arange(50).repeat(4), 200, 0)[:, 0]) == once


def test_pairing_finds_a_small_steady_gain_and_no_false_one():
    rng = np.random.default_rng(0)
    base, noise = rng.normal(0, 10, 300), rng.normal(0, 1, 300)
    sums = resampled_sums(np.stack([base, base + noise + 0.5, base + noise - noise.mean()], 1), np.arange(300), 1000, 0)
    assert paired_test(sums[:, 1], sums[:, 0], 300)["p"] < 0.01 < 0.5 < paired_test(sums[:, 2], sums[:, 0], 300)["p"]
    assert paired_test(sums[:, 0], sums[:, 0], 300)["p"] == paired_test(np.ones(9), np.zeros(9), 1)["p"] == 1

"""A search's plan, scores, stopping rule and report. tests/test_tune_on_ray.py runs whole searches."""

from types import SimpleNamespace

import pytest

from confide.bundle import Bundle
from confide.config import flattened
from confide.conversation import ConfideError
from confide.models.names import RESEARCH_MODELS
from confide.models.recipes import Recipe
from confide.storage import only_one
from tests.tiny import write
from tuning.objectives import objective_of
from tuning.plan import make_plan
from tuning.report import html_report
from tuning.spaces import corners, space_of


def plan_of(name, changes=None):
    recipe = Recipe.of(name)
    return make_plan(recipe, recipe.settings("tiny"), changes or {}, Bundle.open(), 4, None)


@pytest.mark.parametrize("name", [*RESEARCH_MODELS, "encoder", "generator"])
def test_the_first_trial_has_the_papers_values_and_the_searchs_budget(name):
    plan, recipe = plan_of(name), Recipe.of(name)
    first, paper = (flattened(each.model_dump()) for each in (plan.settings_of(plan.first), recipe.settings("paper")))
    assert {key: first[key] for key in plan.space} == {key: paper[key] for key in plan.space}
    assert first["schedule.steps"] == recipe.settings("tiny").schedule.steps


def test_a_space_is_changed_key_by_key_and_the_first_trial_keeps_inside_it():
    plan = plan_of("moel", {"dropout": None, "top_k": [2, 4], "encoder_layers": {"low": 2, "high": 3}})
    assert "dropout" not in plan.space and "emotion_weight" in plan.space
    assert (plan.first["top_k"], plan.first["encoder_layers"]) == (4, 2)
    assert plan.key != plan_of("moel").key == plan_of("moel").key


def test_the_same_search_cannot_run_twice_at_once(confide):
    with only_one(f"search-{plan_of('trs').key}", ""):
        assert "already running" in confide("tune", "trs", "--preset", "tiny", "--trials", 4, fails=True)


def test_a_rate_that_yaml_reads_as_text_is_a_number():
    changes = {"schedule.learning_rate": {"low": "1e-4", "high": "1e-2", "log": True}}
    space = space_of("retrieval", changes, {"schedule.learning_rate": 1.0})
    assert corners(space["schedule.learning_rate"]) == [1e-4, 1e-2]
    space = space_of("retrieval", {"schedule.learning_rate": ["1e-4", 0.5]}, {"schedule.learning_rate": 1.0})
    assert corners(space["schedule.learning_rate"]) == [1e-4, 0.5]


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ("droput: [0, 1]", "no setting 'droput'"),
        ("dropout: 0.1", "must be a list, or a mapping"),
        ("dropout: {low: 0.3, high: 0.1}", "the space of dropout is wrong"),
        ("dropout: {low: 0, high: 2}", "bad setting: dropout"),
        ("schedule.steps: [10, 20]", "could not be compared"),
        ("vocabulary: [10, 20]", "decides the data"),
        ("- dropout", "not a YAML mapping"),
    ],
)
def test_a_wrong_space_is_a_clear_error_before_ray_starts(confide, tmp_path, space, cause):
    file = write(tmp_path / "space.yaml", space)
    assert cause in confide("tune", "moel", "--preset", "tiny", "--space", file, fails=True)


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["guard"], "cannot be tuned"), (["moel", "--address", "auto"], "needs --storage")]
)
def test_what_cannot_be_searched_is_refused(confide, arguments, cause):
    assert cause in confide("tune", *arguments, fails=True)


@pytest.mark.parametrize(
    ("name", "sound", "gamed"),
    [
        ("moel", {"perplexity": 37, "emotion_accuracy": 0.35}, {"perplexity": 36, "emotion_accuracy": 0.05}),
        (
            "kgcvae",
            {"perplexity": 60, "reconstruction_perplexity": 30},
            {"perplexity": 90, "reconstruction_perplexity": 3},
        ),
        (
            "generator",
            {"perplexity_a": 16, "hinted_perplexity": 2, "repeated_3_grams": 0.1},
            {"perplexity_a": 15, "hinted_perplexity": 12, "repeated_3_grams": 0.3},
        ),
    ],
)
def test_one_flattering_figure_does_not_win(name, sound, gamed):
    assert objective_of(name).score(sound) < objective_of(name).score(gamed)


@pytest.mark.parametrize(
    ("number", "scores", "grace", "decision"),
    [
        (7, [0.5], 0, "CONTINUE"),
        (7, [1.5], 0, "CONTINUE"),  # second of six
        (7, [2.5], 0, "STOP"),
        (7, [2.5], 0.25, "CONTINUE"),
        (7, [0.5, 0.4], 0, "STOP"),  # only one other got this far, and did better
        (7, [0.5, 0.1, 9.0], 0, "CONTINUE"),  # between rungs
        (1, [9.0], 0, "CONTINUE"),
    ],
)
def test_asha_keeps_the_best_third_at_each_rung(number, scores, grace, decision):
    from tuning.algorithms import Asha

    def trial(number, scores):
        return SimpleNamespace(config={"trial": number}, last_result={"history": list(enumerate(scores))})

    own = trial(number, scores[:-1])
    trials = [own, trial(2, [1.0, 0.3, 0.2]), *(trial(n + 1, [float(n)]) for n in range(2, 6))]
    result = {"score": scores[-1], "history": list(enumerate(scores))}
    assert Asha(grace).on_trial_result(SimpleNamespace(get_trials=lambda: trials), own, result) == decision


def test_the_report_has_its_four_plots_and_keeps_text_as_text():
    space = space_of("retrieval", {"pools": ["<b>", "c"]}, {"schedule.learning_rate": 1.0, "pools": ""})
    rows = [
        {
            "trial": number,
            "status": "finished",
            "failure": None,
            "score": 1 / number,
            "steps": 2,
            "settings": {"schedule.learning_rate": number * 2e-5, "pools": ["<b>", "c"][number % 2]},
            "figures": {"loss": 1.0},
            "history": [(1, 2 / number), (2, 1 / number)],
        }
        for number in range(1, 6)
    ]
    rows.append(rows[0] | {"trial": 6, "status": "failed", "failure": "<script>", "score": None, "history": []})
    page = html_report({"model": "m", "trials": rows, "best": rows[4], "fixed_settings": {}}, space)
    assert page.count("<svg") == 4 and "<b>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize(("name", "key"), [("encoder", "corpus"), ("encoder", "public"), ("generator", "corpus")])
def test_the_corpora_of_a_part_cannot_be_searched(name, key):
    with pytest.raises(ConfideError, match=f"{key} cannot be searched"):
        plan_of(name, {key: ["dailydialog", "personachat"]})

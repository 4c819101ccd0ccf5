"""Search a model's settings, and write the best bundle. Running the same command again resumes it."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cluster.commands.options import (
    above_zero,
    add_training,
    positive,
    require_storage,
    training_overrides,
    with_absolute_paths,
)
from confide.models.names import RESEARCH_MODELS


def add_arguments(parser: ArgumentParser) -> None:
    add_training(parser, ["encoder", "generator", *RESEARCH_MODELS])
    parser.add_argument("--out", type=Path, metavar="DIR", help="the best bundle (default: under CONFIDE_HOME/tuned)")
    parser.add_argument("--trials", type=positive, default=20, metavar="N", help="default: 20")
    parser.add_argument("--time-budget", type=above_zero, metavar="MINUTES", help="after which no new trial starts")
    parser.add_argument("--space", type=Path, metavar="FILE", help="YAML that changes what is searched")
    parser.add_argument(
        "--gpus-per-trial", type=gpus, metavar="N", help="may be a fraction; default: 1 if there are any"
    )
    parser.add_argument("--workers", type=positive, metavar="N", help="trials at once; default: as many as fit")


def gpus(text: str) -> float:
    """Ray gives out whole GPUs, or a share of one."""
    if not (0 <= (number := float(text)) <= 1 or (number > 1 and number.is_integer())):
        raise ValueError(text)
    return number


def run(options: Namespace) -> None:
    from confide.bundle import Bundle, require_unused
    from confide.models.recipes import Recipe
    from confide.storage import home, only_one
    from tuning.folder import SearchFolder
    from tuning.plan import make_plan

    require_storage(options)
    if out := options.out and options.out.absolute():
        require_unused(out)
    recipe, start = Recipe.of(options.name), Bundle.open(options.bundle)
    settings = with_absolute_paths(recipe.settings(options.preset, options.config, training_overrides(options)))
    plan = make_plan(recipe, settings, _space_changes(options), start, options.trials, options.time_budget)
    folder = SearchFolder(options.storage or str(home() / "searches"), plan.key)
    with only_one(f"search-{plan.key}", "the same search is already running"):
        print("Starting the search...", file=sys.stderr)
        trials = _search(options, plan, folder, start, settings)
        _finish(options, plan, trials, folder, out)


def _search(options: Namespace, plan: Any, folder: Any, start: Any, settings: Any) -> Sequence[Any]:
    from cluster.local_ray import joined_ray, local_ray, output_to_stderr
    from cluster.remote_training import training_files
    from cluster.shipping import ship

    cluster = local_ray(1)
    if options.address:
        cluster = joined_ray(options.address, ship(options.storage, training_files(plan.name, settings, start)))
    with output_to_stderr(), cluster:
        # Only now, since Ray reads its environment when it is imported.
        from deployments.capacity import has_gpus, room_for
        from tuning.search import Placement, run_search

        needs = {"CPU": 1.0, "GPU": float(has_gpus()) if options.gpus_per_trial is None else options.gpus_per_trial}
        at_once = min(room_for(needs, "a trial"), options.workers or plan.trials)
        return run_search(plan, Placement(folder, start.location, needs, at_once))


def _finish(options: Namespace, plan: Any, trials: Sequence[Any], folder: Any, out: Path | None) -> None:
    from confide.storage import home, unused_name
    from tuning.result import summarise, terminal_table, write_result

    result = summarise(plan, trials, folder)
    out = out or unused_name(home() / "tuned" / options.name.replace(":", "-"))
    write_result(plan, result, trials, folder, out)
    if options.json:
        print(json.dumps(result | {"bundle": str(out)}, default=str))
    else:
        print(terminal_table(result), f"Wrote {out}, with the report in {out / 'search'}.", sep="\n")


def _space_changes(options: Namespace) -> dict[str, Any]:
    """A setting that the user fixes is not searched, unless the space file names it."""
    from confide.config import flattened, read_yaml
    from tuning.spaces import default_space

    fixed = [each.partition("=")[0] for each in options.set]
    fixed += flattened(read_yaml(options.config)) if options.config else ()
    changes = dict.fromkeys(key for key in fixed if key in default_space(options.name))
    return changes | (read_yaml(options.space) if options.space else {})

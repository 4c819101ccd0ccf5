"""Check a bundle, prepare it, export its generator, or move a running service to it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cluster.commands.options import ENGINE_KEYS, add_cluster, add_engine, add_settings, overrides


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, purpose: str) -> ArgumentParser:
        added: ArgumentParser = actions.add_parser(name, help=purpose, description=purpose)
        added.add_argument("location", nargs="?", metavar="URI", help="default: the starter bundle")
        return added

    show = action("show", "check it, and list each part's data, licences and scores")
    show.add_argument("--json", action="store_true", help="print the manifest")
    build = action("build", "download and build all that serving needs, so that a start needs no network")
    add_engine(build)
    add_settings(build)
    export = action("export", "write its generator as an ordinary Hugging Face folder")
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    use = action("use", "move a running service to it, without dropping a request")
    use.add_argument("--port", type=int, default=8000, help="of a service on this machine (default: 8000)")
    add_cluster(use)


def run(options: Namespace) -> None:
    {"show": _show, "build": _build, "export": _export, "use": _use}[options.action](options)


def _show(options: Namespace) -> None:
    from confide.bundle import Bundle
    from confide.corpora import is_commercial

    bundle = Bundle.open(options.location)
    manifest = bundle.manifest
    if options.json:
        print(manifest.model_dump_json(exclude_none=True))
        return
    for name, part in manifest.parts.items():
        print(
            name + (f", from {part.base.name}" if part.base else "") + (f", {part.steps} steps" if part.steps else "")
        )
        for corpus, licence in part.data.items():
            print(f"  data: {corpus} (licence: {licence})")
        for metric, value in part.metrics.items():
            print(f"  {metric}: {value:.3f}")
    limited = [name for name, part in manifest.parts.items() if not all(map(is_commercial, part.data.values()))]
    print(f"Parts with non-commercial or unclear data: {', '.join(limited) or 'none'}.")
    if (bundle.folder / "search/result.json").exists():
        from tuning.result import stored_table

        print(f"\n{stored_table(bundle.folder)}")


def _build(options: Namespace) -> None:
    from cluster.preparation import prepare
    from confide.bundle import Bundle
    from confide.config import load_config
    from confide.storage import home
    from deployments.config import ServiceConfig

    given = overrides(options, location="bundle", **ENGINE_KEYS)
    config = load_config(ServiceConfig, options.config, given)
    prepare(Bundle.open(config.bundle), config.engine)
    print(f"Built for the {config.engine.resolved()} engine, in {home() / 'cache'}.")


def _export(options: Namespace) -> None:
    from confide.bundle import Bundle, require_unused
    from confide.models.retnref.standalone import write_standalone

    require_unused(options.out)
    write_standalone(Bundle.open(options.location), options.out)
    print(f"Wrote {options.out}. It has no crisis guard, retrieval or knowledge.")


def _use(options: Namespace) -> None:
    from cluster.service import use_bundle

    earlier = use_bundle(options.location, options.port, options.address, options.storage)
    print(f"Serving {options.location or 'the starter bundle'}, in place of {earlier or 'the starter bundle'}.")

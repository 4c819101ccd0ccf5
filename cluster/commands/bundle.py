"""Check a bundle, and show where each of its parts came from."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["show"])
    parser.add_argument("location", nargs="?", metavar="URI", help="default: the starter bundle")
    parser.add_argument("--json", action="store_true", help="print the manifest")


def run(options: Namespace) -> None:
    from confide.bundle import Bundle

    manifest = Bundle.open(options.location).manifest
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

"""Load an OpenAI-compatible server with real conversations, and time it."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from cluster.commands.options import above_zero, positive
from confide.conversation import ConfideError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000/v1", help="as URL#model=NAME&key=VARIABLE")
    parser.add_argument("--url", dest="named_url", help="the same")
    parser.add_argument("--users", type=positive, nargs="+", metavar="N", help="closed loop; default: 1 and 16")
    parser.add_argument("--rate", type=above_zero, nargs="+", metavar="R", help="open loop: Poisson, R turns a second")
    parser.add_argument("--conversations", type=positive, default=48, metavar="N", help="for each load; default: 48")
    parser.add_argument("--tokens", type=positive, default=24, metavar="N", help="of every reply; default: 24")
    parser.add_argument("--corpus", "--data", default="empathetic-dialogues", metavar="NAME|FILE")
    parser.add_argument("--seed", type=int, default=0, help="another one gives other conversations")
    parser.add_argument("--pid", type=positive, help="the server's process, to report its memory")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the result, the table and a plot")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(options: Namespace) -> None:
    from confide.bundle import require_unused
    from confide.load import summary
    from confide.storage import new_folder

    if options.out:
        require_unused(options.out)
    runs = list(_runs(options))
    print(json.dumps({"runs": runs}) if options.json else summary.table(runs))
    if options.out:
        with new_folder(options.out) as folder:
            (folder / "result.json").write_text(json.dumps({"runs": runs}, indent=2))
            (folder / "table.txt").write_text(summary.table(runs) + "\n")
            summary.plot(runs, folder / "plot.svg")


def _runs(options: Namespace) -> Iterator[dict[str, Any]]:
    import asyncio

    import psutil

    from confide.chat_server import ChatServer
    from confide.load.replay import Replay, read_scripts
    from confide.load.summary import memory_gb, summarise

    if options.pid and not psutil.pid_exists(options.pid):
        raise ConfideError(f"there is no process {options.pid}")
    users, rates = options.users or ([] if options.rate else [1, 16]), options.rate or []
    scripts = iter(read_scripts(options.corpus, options.conversations * (len(users) + len(rates)), options.seed))
    server = ChatServer.at(options.named_url or options.url)
    for at, load in enumerate([*users, *rates]):
        replay, closed = Replay(server, options.tokens), at < len(users)
        loop = replay.closed_loop if closed else replay.open_loop
        asyncio.run(loop(list(islice(scripts, options.conversations)), load))
        memory = {"memory_gb": memory_gb(options.pid)} if options.pid else {}
        name = f"{load} at once" if closed else f"{load:g} a second"
        yield {"load": name} | summarise(replay.timings, options.tokens) | memory

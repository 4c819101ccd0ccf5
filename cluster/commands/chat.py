"""Talk in the terminal, with no server."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from cluster.commands.options import ENGINE_KEYS, add_bundle, add_engine, add_settings, overrides
from confide.conversation import Trace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--persona", default="", help="the system message")
    parser.add_argument("--trace", action="store_true", help="show the findings before each reply")
    parser.add_argument("--json", action="store_true", help="print each reply and its trace as a line of JSON")
    add_bundle(parser, "to talk to")
    add_engine(parser)
    add_settings(parser)


def run(options: Namespace) -> None:
    from confide import Listener
    from confide.config import load_config
    from deployments.config import ServiceConfig

    config = load_config(ServiceConfig, options.config, overrides(options, bundle="bundle", **ENGINE_KEYS))
    listener = Listener.load(config.bundle, config.engine, config.crisis)
    messages = [{"role": "system", "content": options.persona}]
    for line in _lines():
        messages.append({"role": "user", "content": line})
        text, trace = "", Trace()
        for event in listener.stream(messages):
            if isinstance(event, Trace):
                trace = event
                if options.trace and not options.json:
                    print(_summary(trace))
            elif isinstance(event, str):
                text += event
                if not options.json:
                    print(event, end="", flush=True)
        print(json.dumps({"reply": text, "confide": trace.as_json()}) if options.json else "", flush=True)
        messages.append({"role": "assistant", "content": text})


def _lines() -> Iterator[str]:
    if interactive := sys.stdin.isatty():
        print("Say what is on your mind. Ctrl-D ends the conversation.", file=sys.stderr)
    while True:
        try:
            line = input("> " if interactive else "")
        except EOFError:
            return
        if line.strip():
            yield line


def _summary(trace: Trace) -> str:
    from confide.generation.prompt import Findings

    if trace.crisis:
        return f"[crisis: {trace.crisis.kind}]"
    if not trace.english:
        return "[not English]"
    if trace.knowledge_wanted:
        aid = f"knowledge: {trace.knowledge.source if trace.knowledge else 'none found'}"
    else:
        aid = f"hint: {Findings.of(trace).hint or 'none fits'}"
    labels = (f"{each.label} {each.probability:.0%}" for each in (trace.emotions[0], trace.topics[0]))
    return f"[{' · '.join(labels)} · at least {trace.min_tokens} tokens · {aid}]"

"""Whether the graph gives the right fact, admits what it does not know, and agrees with its persona."""

import json
import re
import sys

from benchmarks.written_cases import Case, chat_of, parser_for, read_cases, replies_to
from confide import Listener
from confide.conversation import Reply

_DOES_NOT_KNOW = re.compile(r"\bI (don't|do not) know\b")


def is_right(case: Case, reply: Reply) -> bool:
    declined = bool(_DOES_NOT_KNOW.search(reply.text))
    if not case["answers"]:
        return declined
    return not declined and any(re.search(rf"(?<!\w){re.escape(each)}", reply.text.lower()) for each in case["answers"])


def main() -> None:
    options = parser_for(__doc__).parse_args()
    questions, responder = read_cases("questions", options.split), Listener.load(options.bundle).responder
    groups = {
        "right_fact": [each for each in questions if each["answers"]],
        "does_not_know": [each for each in questions if not each["answers"]],
        "agrees_with_persona": read_cases("personas", options.split),
    }
    results = {}
    for name, cases in groups.items():
        answered = list(zip(cases, replies_to(list(map(chat_of, cases)), responder.respond), strict=True))
        misses = [(case, reply) for case, reply in answered if not is_right(case, reply)]
        for case, reply in misses:
            found = reply.trace.knowledge.source if reply.trace.knowledge else reply.trace.knowledge_wanted
            print(f"{name}: {case['turns'][-1]} [{found}] {reply.text}", file=sys.stderr)
        results[name] = f"{len(cases) - len(misses)} of {len(cases)}"
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

"""The conversations so far that models answer for the raters."""

import json
from collections.abc import Iterable
from functools import cache

from confide.conversation import Exchange
from confide.corpora import read_corpus
from confide.ratings.records import Messages, with_persona
from confide.storage import digest


def named_contexts(exchanges: Iterable[Exchange]) -> dict[str, Messages]:
    """Sorted by name, a hash, which keeps the turns of one conversation apart."""
    contexts = {}
    for exchange in exchanges:
        if exchange.context[-1].role == "user":
            said = [{"role": each.role, "content": each.text} for each in exchange.context]
            messages = with_persona(exchange.conversation.persona, said)
            contexts[digest(json.dumps(messages))] = messages
    return dict(sorted(contexts.items()))


@cache
def built_in_contexts() -> dict[str, Messages]:
    """From the model-written conversations that ship with Confide, and that are held out of its training."""
    return named_contexts(
        exchange
        for conversation in read_corpus("model-written", "valid")
        if not conversation.persona and all(each.knowledge is None for each in conversation.messages)
        for exchange in conversation.exchanges()
    )

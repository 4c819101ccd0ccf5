"""A trained MoEL beside the plain form in speed, under its paper's perplexity, and with forced listeners."""

import argparse
import json
import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from confide.bundle import Bundle
from confide.conversation import Chat, Exchange, Split
from confide.corpora import read_corpus, read_exchanges
from confide.models.frame.load import load_model
from confide.training.batching import chunked, sample
from confide.words import split_words
from tests.plain_moel import plain_copy

CORPUS = "empathetic-dialogues"
SPLITS: tuple[Split, ...] = ("train", "valid", "test")


def speed_up(fast: Callable[[Any], object], plain: Callable[[Any], object], work: Sequence[Any]) -> dict[str, float]:
    """The two take turns on each piece of work. The first piece only warms them up."""
    seconds = np.zeros((len(work), 2))
    for row, piece in enumerate(work):
        for column, form in enumerate((fast, plain)):
            started = time.perf_counter()
            form(piece)
            seconds[row, column] = time.perf_counter() - started
    fast_ms, plain_ms = 1000 * seconds[1:].mean(0)
    return {"fast_ms": round(fast_ms, 1), "plain_ms": round(plain_ms, 1), "ratio": round(plain_ms / fast_ms, 2)}


def speeds(bundle: Bundle) -> dict[str, Any]:
    fast = load_model(bundle)
    plain = plain_copy(fast)
    chats = [each.chat() for each in sample(read_exchanges(CORPUS, "valid"), 96)]
    with torch.inference_mode():
        results = {f"decode_{size}": speed_up(fast.reply, plain.reply, chunked(chats, size)[:30]) for size in (1, 16)}

    def trainer(model: Any) -> Callable[[Any], None]:
        optimizer = torch.optim.AdamW(model.train().requires_grad_().parameters(), 1e-5, fused=True)

        def step(batch: Sequence[Exchange]) -> None:
            losses = model.losses(batch, math.inf)  # past the oracle, whose steps are cheaper still
            torch.stack(list(losses.values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 100)
            optimizer.step()
            optimizer.zero_grad()

        return step

    batches = list(islice(fast.batches(read_exchanges(CORPUS, "train"), random.Random(0)), 21))
    return results | {"train_step": speed_up(trainer(fast), trainer(plain), batches)}


@torch.inference_mode()
def perplexities(bundle: Bundle) -> dict[str, float]:
    """The published figure is a mean over replies, with a vocabulary of every split, so that no word is unknown.

    To match that, the unknown token's probability is shared equally among all the words that it stands for.
    """
    model: Any = load_model(bundle)
    conversations = (each for split in SPLITS for each in read_corpus(CORPUS, split))
    texts = (text for each in conversations for text in (str(each.situation), *(m.text for m in each.messages)))
    outside = len({word for text in texts for word in split_words(text) if word not in model.vocabulary})
    rows = [row for chunk in chunked(read_exchanges(CORPUS, "test"), 32) for row in model.likelihood(chunk)]
    nats, words, unknown = (np.array([row[name] for row in rows]) for name in ("word_nats", "words", "unknown_words"))
    closed = nats + unknown * math.log(outside)
    return {
        "over_words": math.exp(nats.sum() / words.sum()),
        "over_words_closed_vocabulary": math.exp(closed.sum() / words.sum()),
        "over_replies_closed_vocabulary": math.exp((closed / words).mean()),
    }


@torch.inference_mode()
def forced_listeners(bundle: Bundle) -> dict[str, Any]:
    model = load_model(bundle)
    chats = [each.chat() for each in sample([e for e in read_exchanges(CORPUS, "test") if len(e.context) == 1], 200)]

    def forced(listener: str, chat: Chat) -> Chat:
        return replace(chat, controls={"listener": listener})

    sad, proud = ([each.text for each in model.reply(list(map(partial(forced, n), chats)))] for n in ("sad", "proud"))
    examples = [
        {"message": c.messages[0].text, "sad": s, "proud": p} for c, s, p in zip(chats, sad, proud, strict=True)
    ]
    return {"differ": sum(map(str.__ne__, sad, proud)), "of": len(chats), "first": examples[:8]}


def main() -> None:
    parts = {"speed": speeds, "perplexity": perplexities, "listeners": forced_listeners}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    bundle = Bundle.open(options.run)
    print(json.dumps({name: part(bundle) for name, part in parts.items() if options.only in (None, name)}, indent=2))


if __name__ == "__main__":
    main()

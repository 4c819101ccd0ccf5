"""A trained kgCVAE under its paper's count of tokens and with forced acts, and the act tagger's accuracy."""

import argparse
import json
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from confide.bundle import Bundle
from confide.conversation import Message, Sampling
from confide.corpora import read_corpus, read_exchanges
from confide.models.frame.load import load_model
from confide.training.batching import chunked, sample
from confide.understanding.act_tagger import ActTagger, labelled_replies

COMMONEST = 5
FORCED_TURNS = 400


def tagger_accuracy(corpus: str) -> dict[str, float]:
    examples = labelled_replies(read_corpus(corpus, "test"))
    hits = np.equal(ActTagger(corpus).tag(examples), [str(said.act) for _, said in examples])
    return {"utterances": len(examples), "accuracy": hits.mean()}


def papers_perplexities(model: Any) -> dict[str, float]:
    """The same loss over more tokens: the paper cuts "don't" and "uh-huh" into three each."""
    exchanges = read_exchanges(model.settings.corpus, "test")
    rows = [row for chunk in chunked(exchanges, 64) for row in model.likelihood(chunk)]
    tokens = sum(len(re.findall(r"\w+|[^\w\s]+", each.reply.text)) + 1 for each in exchanges)
    return {name: math.exp(sum(row[name] for row in rows) / tokens) for name in ("reconstruction_nats", "word_nats")}


def forced_acts(model: Any) -> dict[str, Any]:
    tagger, results = ActTagger(model.settings.corpus), {}
    chats = list(map(model.chat_for, sample(read_exchanges(model.settings.corpus, "test"), FORCED_TURNS)))
    for act in model.controls()["act"][:COMMONEST]:
        forced = [
            replace(chat, sampling=Sampling(seed=seed), controls={**chat.controls, "act": act})
            for seed, chat in enumerate(chats)
        ]
        texts = [reply.text for chunk in chunked(forced, 64) for reply in model.reply(chunk)]
        tags = tagger.tag(
            [(chat.messages, Message("assistant", text)) for chat, text in zip(chats, texts, strict=True)]
        )
        results[act] = {"tagged_so": tags.count(act) / len(tags), "first": texts[:4]}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="without one, only the tagger is scored")
    run = parser.parse_args().run
    results: dict[str, Any] = {"tagger": {corpus: tagger_accuracy(corpus) for corpus in ("swda", "switchboard")}}
    if run:
        model = load_model(Bundle.open(run))
        with torch.inference_mode():
            results |= {"perplexity_by_the_papers_tokens": papers_perplexities(model), "forced": forced_acts(model)}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

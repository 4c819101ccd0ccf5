"""Times the search of a million vectors, and of ten copies of the Wikipedia sample. --bundle has a large bank."""

import json
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from benchmarks.written_cases import parser_for, read_cases
from confide.bundle import Bundle
from confide.bundle.prepared import encoded_key
from confide.corpora import read_exchanges
from confide.corpora.wikipedia import read_passages
from confide.retrieval.nearest import NearestVectors
from confide.retrieval.replies import read_bank
from confide.retrieval.word_index import WordIndex
from confide.storage import data_home
from confide.training.batching import sample
from confide.understanding.encoder import Encoder
from confide.understanding.poly import poly_scores

VECTORS = 1_000_000
QUERIES = 200


def median_ms(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    seconds = []
    for each in inputs:
        started = time.perf_counter()
        work(each)
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds), 2)


def grown(real: np.ndarray) -> np.ndarray:
    """The rest are blends of two real vectors each, which cluster less than replies do."""
    rng, vectors = np.random.default_rng(0), np.resize(real, (VECTORS, real.shape[1]))
    for block in np.array_split(vectors[len(real) :], 100):
        block += rng.random((len(block), 1), np.float32) * real[rng.integers(len(real), size=len(block))]
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return vectors


def vector_search(vectors: np.ndarray, name: str, contexts: np.ndarray) -> dict[str, float]:
    started, queries = time.perf_counter(), contexts.mean(1)
    nearest = NearestVectors(vectors, f"benchmark-{len(vectors)}-{name}")
    opened, exact = time.perf_counter() - started, np.argpartition(queries @ vectors.T, -10)[:, -10:]
    found = [np.isin(best, nearest.shortlist(query)).mean() for best, query in zip(exact, queries, strict=True)]
    return {
        "vectors": len(vectors),
        "built_or_loaded_s": round(opened, 1),
        "share_of_exact_top_10": round(float(np.mean(found)), 4),
        "p50_ms": median_ms(lambda codes: poly_scores(codes, vectors[nearest.shortlist(codes.mean(0))]), contexts),
    }


def knowledge_search(questions: Sequence[str], codes: np.ndarray, vectors: np.ndarray) -> dict[str, float]:
    """The ranker's time does not depend on what the vectors hold, so any will do."""
    texts = 10 * [f"{each.source}. {each.text}" for each in read_passages(data_home() / "wikipedia")]
    words = WordIndex(texts)
    milliseconds = median_ms(lambda question: poly_scores(codes, vectors[words.shortlist(question)[0]]), questions)
    return {"passages": len(texts), "p50_ms": milliseconds}


def main() -> None:
    options = parser_for(__doc__).parse_args()
    bundle, split = Bundle.open(options.bundle), options.split
    encoder, (_, real) = Encoder(bundle), read_bank(bundle)
    exchanges = sample(read_exchanges("empathetic-dialogues", split), QUERIES)
    (contexts,) = encoder.run([encoder.inputs.context(each.context) for each in exchanges], "codes")
    for vectors in (real, million := grown(real)):
        print(json.dumps(vector_search(vectors, encoded_key(bundle, "replies"), contexts)), flush=True)
    questions = [each["turns"][-1] for each in read_cases("questions", split)]
    print(json.dumps(knowledge_search(questions, contexts[0], million)))


if __name__ == "__main__":
    main()

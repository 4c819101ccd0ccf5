"""Word vectors, from a GloVe or fastText text file, or else from a pretrained model's input embeddings."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from confide.conversation import ConfideError
from confide.corpora.files import read_lines
from confide.hub import PretrainedModel, load_tokenizer
from confide.shipping import reachable

DEFAULT_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"


class WordVectors:
    def __init__(self, source: str) -> None:
        self._source, self._path = source, reachable(Path(source).expanduser())

    def lookup(self, words: Sequence[str]) -> np.ndarray:
        """One row for each word. A word that a file lacks gets zeros; a model gives the mean over its pieces."""
        if self._path.is_file() or self._path.suffix in (".txt", ".vec", ".gz", ".xz"):
            width, lines = self._file
            return np.stack(
                [self._parse(*lines[w], width) if w in lines else np.zeros(width, np.float32) for w in words]
            )
        tokenizer, table = self._model
        # The space matters to byte-level tokenizers, which have other pieces for the start of a word.
        pieces = tokenizer.encode_batch([f" {word}" for word in words], add_special_tokens=False)
        return np.stack([table[each.ids].sum(0) / max(1, len(each.ids)) for each in pieces])

    @cached_property
    def _file(self) -> tuple[int, dict[str, tuple[int, str]]]:
        """The width, and the line of each word that our tokeniser can produce. Numbers are read on demand."""
        width, lines = 0, dict[str, tuple[int, str]]()
        for number, line in read_lines(self._path):
            if not width and len(line.split()) == 2:  # fastText's header
                continue
            width = width or len(line.split()) - 1
            word, _, values = line.partition(" ")
            if word == word.lower() and values.rstrip().count(" ") < width:  # some of GloVe's words hold spaces
                lines.setdefault(word, (number, values))
        if not (width and lines):
            raise ConfideError(f"{self._path} has no word vectors; expected GloVe's or fastText's text format")
        self._parse(*next(iter(lines.values())), width)
        return width, lines

    def _parse(self, number: int, values: str, width: int) -> np.ndarray:
        try:
            return np.array(values.split(), np.float32).reshape(width)
        except ValueError:
            raise ConfideError(f"{self._path}, line {number}: expected a word and {width} numbers") from None

    @cached_property
    def _model(self) -> tuple[Tokenizer, np.ndarray]:
        from transformers import AutoModel

        folder = PretrainedModel(name=self._source).folder()
        table = AutoModel.from_pretrained(folder).get_input_embeddings().weight.detach().float().numpy()
        return load_tokenizer(folder), table

"""Runs an exported encoder. What it returns is NumPy."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from confide.bundle import Bundle
from confide.bundle.prepared import prepared
from confide.conversation import Message
from confide.understanding.inputs import InputBuilder, Tokens, padded_chunks

CHUNK_SIZE = 16


@dataclass(frozen=True, slots=True)
class Encoding:
    pooled: np.ndarray
    codes: np.ndarray


class Encoder:
    def __init__(self, bundle: Bundle, part: str = "encoder", threads: int = 1) -> None:
        from confide.runtime import open_session  # the stages that only receive an Encoding need not load it

        folder = prepared(bundle, part, "onnx")
        self.inputs = InputBuilder(folder)
        self._session = open_session(folder / "model.onnx", threads)

    async def encode(self, messages: Sequence[Message]) -> Encoding:
        pooled, codes = await asyncio.to_thread(self.run, [self.inputs.context(messages)], "pooled", "codes")
        return Encoding(pooled[0], codes[0])

    def candidates(self, texts: Sequence[str]) -> np.ndarray:
        return self.run([self.inputs.candidate(text) for text in texts], "vector")[0]

    def run(self, inputs: Sequence[Tokens], *outputs: str) -> list[np.ndarray]:
        order, chunks = [], []
        for positions, arrays in padded_chunks(inputs, CHUNK_SIZE):
            order += positions
            chunks.append(self._session.run(outputs, arrays))
        return [np.concatenate(column)[np.argsort(order)] for column in zip(*chunks, strict=True)]

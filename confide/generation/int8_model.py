"""Runs the int8 graph over a key-value cache that stays in place, one slot for each reply."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np

from confide.generation.prompt import MAX_TOTAL_TOKENS
from confide.runtime import open_session

CACHE_TYPES: dict[str, np.dtype] = {"tensor(int8)": np.dtype(np.int8), "tensor(float)": np.dtype(np.float32)}


def _untouched_zeros(dtype: np.dtype, *shape: int) -> np.ndarray:
    """Takes memory only where it is written. NumPy asks for huge pages, so a short reply would touch all of it."""
    return np.frombuffer(mmap.mmap(-1, dtype.itemsize * math.prod(shape), mmap.MAP_PRIVATE), dtype).reshape(shape)


class Int8Model:
    def __init__(self, folder: Path, slots: int, threads: int) -> None:
        self._session = open_session(folder / "model.onnx", threads, spin=True)
        self._cache = {
            each.name: _untouched_zeros(CACHE_TYPES[each.type], slots, each.shape[1], MAX_TOTAL_TOKENS, each.shape[3])
            for each in self._session.get_inputs()
            if each.name.startswith("cache")
        }
        self._bindings: dict[tuple[int, int], Any] = {}

    def read_prompt(self, slot: int, ids: list[int], scored: int = 1, start: int = 0) -> np.ndarray:
        """The slot holds the first `start` tokens. Returns the logits after each of the last `scored`."""
        return self._run(slot, [ids[start:]], [len(ids)], np.arange(len(ids) - scored, len(ids)) - start)

    def states(self, slot: int, length: int) -> np.ndarray:
        return np.stack([cache[slot, :, :length] for cache in self._cache.values()])

    def restore(self, slot: int, states: np.ndarray) -> int:
        """Returns how many tokens the slot then holds."""
        for cache, saved in zip(self._cache.values(), states, strict=True):
            cache[slot, :, : saved.shape[1]] = saved
        return int(states.shape[2])

    def step(self, tokens: list[int], lengths: list[int]) -> np.ndarray:
        """Appends a token to each of the first slots, which makes them `lengths` long."""
        return self._run(0, [[token] for token in tokens], lengths, np.array([0]))

    def move(self, source: int, destination: int, length: int) -> None:
        for cache in self._cache.values():
            cache[destination, :, :length] = cache[source, :, :length]

    def _run(self, first_slot: int, ids: list[list[int]], lengths: list[int], scored: np.ndarray) -> np.ndarray:
        binding = self._binding(first_slot, len(ids))
        inputs = {
            "ids": np.array(ids, np.int64),
            "last_positions": np.array(lengths, np.int32) - 1,
            "longest": np.array([max(lengths)], np.int32),
            "scored": scored.astype(np.int64),
        }
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        logits = np.empty((len(ids), len(scored), self._session.get_outputs()[0].shape[2]), np.float32)
        binding.bind_output("logits", "cpu", 0, np.float32, logits.shape, logits.ctypes.data)
        self._session.run_with_iobinding(binding)
        return logits.reshape(-1, logits.shape[2])

    def _binding(self, first_slot: int, count: int) -> Any:
        """Attention reads and writes the same memory, so a step copies nothing."""
        if (first_slot, count) not in self._bindings:
            binding = self._bindings[first_slot, count] = self._session.io_binding()
            for name, cache in self._cache.items():
                view = cache[first_slot : first_slot + count]
                binding.bind_input(name, "cpu", 0, view.dtype, view.shape, view.ctypes.data)
                binding.bind_output(f"new_{name}", "cpu", 0, view.dtype, view.shape, view.ctypes.data)
        return self._bindings[first_slot, count]

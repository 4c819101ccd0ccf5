"""Opens ONNX Runtime sessions."""

import os
from pathlib import Path

import onnxruntime


def open_session(model: Path, threads: int, *, spin: bool = False) -> onnxruntime.InferenceSession:
    """`spin` keeps threads awake between operators, which pays for a graph of many tiny ones."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    # The other deployments share these cores, so no thread may spin once a run is over.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def default_threads() -> int:
    """A model this small gains nothing from more than four."""
    return min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)

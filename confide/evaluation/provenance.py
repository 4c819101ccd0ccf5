"""What a result records, so that it can be made again."""

import json
import subprocess
from importlib import metadata
from pathlib import Path
from shutil import which
from typing import Any

from confide.chat_server import ChatServer
from confide.evaluation.config import EvalConfig

CHECKOUT = Path(__file__).parents[2]


def provenance(data: str, data_hash: str, config: EvalConfig, *, generated: bool) -> dict[str, Any]:
    """Decoding settings are left out where every reply came from a file, since they played no part."""
    judge = ChatServer.at(config.scoring.judge).describe() if config.scoring.judge else None
    return {
        "version": metadata.version("confide"),
        "commit": _commit(),
        "data": data,
        "data_hash": data_hash,
        "seed": config.seed,
        "resamples": config.resamples,
        "scoring": config.scoring.model_dump() | {"judge": judge},
        "decoding": config.decoding.model_dump() | {"engine": config.engine.resolved()} if generated else None,
    }


def _commit() -> str | None:
    """Of the checkout, or of the git URL that was installed. A wheel has only its version."""
    if (CHECKOUT / ".git").exists() and which("git"):
        command = ["git", "-C", str(CHECKOUT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    origin = json.loads(metadata.distribution("confide").read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit

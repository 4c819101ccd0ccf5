"""The merged and exported forms of a bundle's weights, built on first use and cached."""

import subprocess
import sys
from pathlib import Path
from typing import Literal

from confide.bundle import Bundle
from confide.conversation import ConfideError
from confide.storage import cached

Form = Literal["onnx", "int8", "merged"]
EXPORT_VERSION = 1  # raise it when an export changes, so that caches are rebuilt


def prepared(bundle: Bundle, part: str, form: Form) -> Path:
    """A folder with the model and its tokenizer. Building needs torch, so a child process does it."""

    def build(folder: Path) -> None:
        print(f"Preparing the {part} from {bundle.base(part).name} (first start only)...", file=sys.stderr)
        command = [sys.executable, "-P", "-m", "confide.models.export", str(bundle.folder), part, form, str(folder)]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if child.returncode:
            raise ConfideError(f"cannot prepare the {part}: {child.stdout.strip() or 'see the error above'}")

    return cached(f"{part}-{form}-{EXPORT_VERSION}-{bundle.key(part)}", build)

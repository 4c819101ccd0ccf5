"""The merged and exported forms of a bundle's weights, built on first use and cached."""

import subprocess
import sys
from pathlib import Path
from typing import Literal

from confide.bundle import Bundle
from confide.conversation import ConfideError
from confide.hub import PretrainedModel
from confide.storage import cached, digest

Form = Literal["onnx", "int8", "merged"]
EXPORT_VERSIONS = {"onnx": 2, "int8": 3, "merged": 2}  # raise one when its export changes, so that caches are rebuilt
INSTRUCTION_MODEL = "instruction-model"


def prepared(bundle: Bundle, part: str, form: Form) -> Path:
    """A folder with the model and its tokenizer."""
    return _exported(str(bundle.folder), part, form, bundle.key(part), bundle.base(part).name)


def encoded_key(bundle: Bundle, *parts: str) -> str:
    """For a cache of what the served encoder makes of these parts."""
    return digest(EXPORT_VERSIONS["onnx"], bundle.key("encoder", *parts))


def prepared_instruction_model(name: str, form: Form) -> Path:
    """The same for a published model as it is, with its chat template."""
    folder = PretrainedModel(name=name).folder().resolve()
    key = digest(folder, *((each.name, each.stat().st_mtime_ns) for each in sorted(folder.iterdir())))
    return _exported(str(folder), INSTRUCTION_MODEL, form, key, name)


def _exported(source: str, part: str, form: Form, key: str, base: str) -> Path:
    def build(folder: Path) -> None:
        """That needs torch, so a child process does it."""
        print(f"Preparing the {part} from {base} (first start only)...", file=sys.stderr)
        command = [sys.executable, "-P", "-m", "confide.models.export", source, part, form, str(folder)]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if child.returncode:
            raise ConfideError(f"cannot prepare the {part}: {child.stdout.strip() or 'see the error above'}")

    return cached(f"{part}-{form}-{EXPORT_VERSIONS[form]}-{key}", build)

"""Finds a model's class by its name, or by `package.module:Class`."""

import os
import sys
from importlib import import_module
from pathlib import Path

from confide.conversation import ConfideError
from confide.models.frame.base import DialogueModel
from confide.models.names import RESEARCH_MODELS


def model_class(name: str) -> type[DialogueModel]:
    module_name, colon, class_name = RESEARCH_MODELS.get(name, name).partition(":")
    if not (colon and module_name and class_name):
        raise ConfideError(f"no model is named {name!r}; choose from {', '.join(RESEARCH_MODELS)}, or module:Class")
    # Last on the path, so that a user's `ui.py` cannot shadow ours. Ray's workers are told by the variable.
    if name not in RESEARCH_MODELS and (folder := os.environ.get("CONFIDE_CODE") or str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        found = getattr(import_module(module_name), class_name, None)
    except ImportError as error:
        raise ConfideError(f"cannot import the model {name}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, DialogueModel)):
        raise ConfideError(f"{module_name} has no subclass of DialogueModel named {class_name}")
    return found

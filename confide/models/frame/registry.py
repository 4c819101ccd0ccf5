"""Finds a model's class by its name, or by `package.module:Class`."""

import sys
from importlib import import_module

from confide.conversation import ConfideError
from confide.models.frame.base import DialogueModel
from confide.models.names import RESEARCH_MODELS
from confide.shipping import reachable
from confide.storage import code_home


def model_class(name: str) -> type[DialogueModel]:
    module_name, colon, class_name = RESEARCH_MODELS.get(name, name).partition(":")
    if not (colon and module_name and class_name):
        raise ConfideError(f"no model is named {name!r}; choose from {', '.join(RESEARCH_MODELS)}, or module:Class")
    if name not in RESEARCH_MODELS:
        top = module_name.partition(".")[0]
        found_in = {str(reachable(code_home() / each).parent) for each in (top, f"{top}.py")}
        # Last on the path, so that a user's `ui.py` cannot shadow ours. A shipped copy goes before the folder.
        sys.path += sorted(found_in - set(sys.path), key=str(code_home()).__eq__)
    try:
        found = getattr(import_module(module_name), class_name, None)
    except ImportError as error:
        raise ConfideError(f"cannot import the model {name}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, DialogueModel)):
        raise ConfideError(f"{module_name} has no subclass of DialogueModel named {class_name}")
    return found

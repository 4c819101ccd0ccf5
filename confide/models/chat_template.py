"""Reads off a chat template what it puts around and between messages, as token ids."""

import json
import re
from pathlib import Path

from jinja2 import TemplateError
from transformers import AutoTokenizer

from confide.conversation import ConfideError
from confide.generation.instructions import TEMPLATE

ROLES = ("system", "user", "assistant", "user")
JOINTS = ("start", "system user", "user assistant", "assistant user", "reply")


def write_template(model_folder: Path, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    messages = [{"role": role, "content": f"@@{at}@@"} for at, role in enumerate(ROLES)]
    try:
        text = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    except (ValueError, TemplateError):
        text = ""
    if re.findall(r"@@(\d)@@", str(text)) != list("0123"):
        raise ConfideError("it has no chat template that takes a system message; choose an instruction model")
    joints = [tokenizer.encode(each, add_special_tokens=False) for each in re.split(r"@@\d@@", str(text))]
    (folder / TEMPLATE).write_text(json.dumps(dict(zip(JOINTS, joints, strict=True))))

"""The generator as an ordinary Hugging Face folder, whose chat template writes our prompt with no findings."""

import json
from pathlib import Path

from transformers import PreTrainedTokenizerFast

from confide.bundle import Bundle
from confide.generation.prompt import Findings, PromptFormat
from confide.models.retnref.adapter import merged_model
from confide.storage import new_folder


def write_standalone(bundle: Bundle, out: Path) -> None:
    base = bundle.base("generator").folder()
    prompts, model = PromptFormat(base), merged_model(bundle)
    opening, closing = (prompts.tokenizer.id_to_token(each) for each in (prompts.open_id, prompts.close_id))
    ending = f"{opening}{Findings('', '').note}{closing}{opening}assistant\n"
    template = (
        f"{{% for m in messages %}}{{{{ {json.dumps(opening)} + m.role + '\\n' + m.content.strip() + "
        f"{json.dumps(closing)} }}}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ {json.dumps(ending)} }}}}{{% endif %}}"
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(base / "tokenizer.json"), eos_token=closing)
    tokenizer.chat_template = template
    model.generation_config.eos_token_id = prompts.close_id
    with new_folder(out) as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)

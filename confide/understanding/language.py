"""Whether a message is clearly not English. Typos, slang and a foreign phrase inside English all count as English."""

import re
import unicodedata
from collections.abc import Callable
from functools import cached_property

from py3langid.langid import MODEL_FILE, LanguageIdentifier

MAX_CHARACTERS = 600
MIN_WORDS = 3  # fewer could be a name or a borrowed word
MAX_ENGLISH_PROBABILITY = 5e-3
MIN_OTHER_PROBABILITY = 0.5
MAX_ENGLISH_WORDS = 0.6
_SHORT_WORDS = re.compile("[admirstuy]|a[mnst]|[bhmw]e|[bm]y|[dgnst]o|hi|i[fmnst]|o[fhknr]|u[pr]")
# Too short to identify, and too grave to answer with small talk.
_SHORT_CRIES = re.compile(
    r"\b(quiero morir\w*|quero morrer|voglio morire|veux mourir|will sterben|wil dood|chcę umrzeć|ölmek istiyorum"
    r"|suicid(?:arme|armi|ar|er)|matarme|umbringen|ayúdame|ayudame|aiuto|au secours|hilfe)\b"
    r"|^(socorro|ayuda|por favor| )*socorro(socorro|ayuda|por favor| )*$"  # it is also a name
)


class LanguageCheck:
    def __init__(self, english_tokens: Callable[[str], list[int]]) -> None:
        self._english_tokens = english_tokens

    @cached_property
    def _identifier(self) -> LanguageIdentifier:
        """It takes 100 MB, and few messages need it."""
        return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

    def clearly_foreign(self, text: str) -> bool:
        text = re.sub(r"\S*[/@]\S*", " ", unicodedata.normalize("NFKC", text[-MAX_CHARACTERS:]))
        written = re.findall(r"[^\W\d_]+", text)
        words = [word.lower() for word in written]
        other_script = sum(not unicodedata.name(letter, "").startswith("LATIN") for letter in "".join(words))
        if other_script > max(1, len("".join(words)) / 2) or _SHORT_CRIES.search(" ".join(words)):
            return True
        words = [
            word.lower() for at, word in enumerate(written) if not (at and word.istitle() and word != "I")
        ]  # no names
        if len(words) < MIN_WORDS or sum(map(self._is_english_word, words)) > MAX_ENGLISH_WORDS * len(words):
            return False
        languages = dict(self._identifier.rank(" ".join(words)))
        return bool(languages["en"] < MAX_ENGLISH_PROBABILITY and max(languages.values()) > MIN_OTHER_PROBABILITY)

    def _is_english_word(self, word: str) -> bool:
        """An English tokenizer has a single token for it."""
        if len(word) < 3:
            return bool(_SHORT_WORDS.fullmatch(word))
        return word.isascii() and len(self._english_tokens(word)) == 1

"""Plain statements of a crisis. They fire the guard whatever its model thinks."""

import re
import unicodedata

_I = r"\bi(?:'?m|'?ve|'?d|'?ll)?"
# Words that may stand between "I" and what is wanted or done. No negation is among them.
_FILLER = (
    r"(?: (?:am|have|had|was|do|did|just|really|honestly|seriously|actually|kind of|kinda|so|still|often|sometimes|"
    r"only|already|now|been|think i|feel like i|might|may|fucking|literally|accidentally|also))*"
)
_NOT_A_FIGURE = r"(?! (?:of|from|on|laughing|happy|old|peacefully|in my sleep at|my hair|it)\b)"
_NOT_BY_ACCIDENT = r"(?! (?:laughing|shaving|while|when|trying|at|over|by accident|accidentally|for (?!good))\b)"
_DRUGS = r"(?:pills|tablets|meds|medications?|painkillers|paracetamol|tylenol|aspirin|ibuprofen|insulin|\w+pam|xanax)"

_PHRASES = {
    "emergency": [
        rf"{_I}{_FILLER} (?:overdosed|od'?ed|od'd|overdosing)\b(?! on (?:\w+ )?(?!{_DRUGS})\w+\W*$| on (?!.*{_DRUGS}))",
        rf"(?:{_I}|^|\band|\bjust){_FILLER} ?\b(?:took|taken|take) an overdose\b",
        rf"(?:{_I}|^){_FILLER} ?\b(?:took|taken|swallowed|downed) (?:all|too many|way too many|a (?:whole |full )?"
        rf"(?:bottle|box|pack|packet|handful|bunch)|(?:the|an) (?:whole|entire) \w+|[1-9]\d+)"
        rf"(?: (?:of|my|the|sleeping|\w+'s))* {_DRUGS}\b(?! (?:on time|as prescribed|with breakfast))",
    ],
    "suicide": [
        rf"(?:{_I}|^|\band|\bme){_FILLER} ?\b(?:want(?:ed|ing)? to|wanna|wish i could|deserve to) "
        rf"(?:just )?(?:die|be dead)\b{_NOT_A_FIGURE}",
        rf"\b(?:kill(?:ing)?|hang(?:ing)?|unaliv(?:e|ing)) my ?self\b{_NOT_BY_ACCIDENT}",
        r"\b(?:end|ending|take|taking) my (?:own )?life\b(?! (?:back|into|in a|insurance|savings|seriously))",
        rf"{_I}{_FILLER}(?: feel| feeling| felt)?{_FILLER} suicidal\b",
        rf"{_I}{_FILLER} (?:\w+ ){{0,3}}(?:thinking (?:about|of)|considering|to commit) suicide\b",
        r"\bwish i (?:was|were) dead\b|\bbetter off without me\b|\bi'?d be better off dead\b",
        r"\b(?:don'?t|do not|no longer) (?:want to|wanna) (?:be alive|exist|live(?= any ?more\b| ?[.!,]|$))",
        r"\b(?:going to|gonna|want to|wanna|about to) (?:end it all|kms)\b",
    ],
    "self_harm": [r"\b(?:want to|wanna|urge to|keep|been) (?:cut|cutting|hurt|harm|harming|burn) myself\b(?! off)"],
}
_PATTERNS = {kind: re.compile("|".join(phrases), re.MULTILINE) for kind, phrases in _PHRASES.items()}


def stated_crisis(text: str) -> str | None:
    plain = re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFKC", text).lower().replace("’", "'"))
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(plain)), None)
